# shellcheck shell=bash
# Begins the download of the default model before there is a backtrail to do it. Source it.

model_cache=${XDG_CACHE_HOME:-$HOME/.cache}/backtrail

has_model() { [ -n "${BACKTRAIL_MODEL_URL:-}" ] || compgen -G "$model_cache/models/*B.gguf" >/dev/null; }

# It writes the file in which backtrail's own download gathers, and backtrail then goes on from there and checks the
# whole. So it may fail or be ended at any point. The shell becomes curl, so call it in the background or a subshell.
prefetch_model() {
  local url="${HF_ENDPOINT:-https://huggingface.co}/unsloth/Qwen3.5-4B-GGUF/resolve/main/Qwen3.5-4B-Q4_K_M.gguf" checksum
  checksum=$(curl -fsI --max-time 60 "$url" | sed -n 's/^x-linked-etag: *"\([0-9a-f]\{12\}\).*/\1/Ip')
  [ -n "$checksum" ] && mkdir -p "$model_cache/models" && exec 9>>"$model_cache/setup.lock" && flock -n 9 &&
    exec curl -fsL -C - -o "$model_cache/models/Qwen3.5-4B.gguf.$checksum.part" "$url"
}
