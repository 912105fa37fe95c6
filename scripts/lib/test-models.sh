# shellcheck shell=bash
# Puts llama-server and two small models in BACKTRAIL_TEST_CACHE, the way a user gets them. Source it
# after cargo.sh.

provide_test_models() {
  local binary model
  binary=$(built bin test --no-run)
  for model in SmolLM2-135M all-MiniLM-L6-v2; do
    # Outside CI, the tests that need a model skip without it.
    XDG_CACHE_HOME="$BACKTRAIL_TEST_CACHE" "$binary" --config /dev/null model fetch "$model" || [ -z "${CI:-}" ]
  done
}
