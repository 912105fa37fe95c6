# shellcheck shell=bash
# Puts llama-server and two small models in BACKTRAIL_TEST_CACHE, the way a user gets them. Source it.

provide_test_models() {
  local binary model
  binary=$(cargo test --locked --no-run --message-format=json-render-diagnostics |
    sed -n 's/.*"kind":\["bin"\].*"executable":"\([^"]*\)".*/\1/p')
  for model in SmolLM2-135M all-MiniLM-L6-v2; do
    # Outside CI, the tests that need a model skip without it.
    XDG_CACHE_HOME="$BACKTRAIL_TEST_CACHE" "$binary" --config /dev/null model fetch "$model" || [ -z "${CI:-}" ]
  done
}
