#include <catch2/catch.hpp>

#include "shelf.hpp"

TEST_CASE("nine pieces") { REQUIRE(discounted(100, 9) == 900); }
TEST_CASE("ten pieces, or more") { REQUIRE(discounted(100, 10) == 900); }
TEST_CASE("twenty pieces") { REQUIRE(discounted(100, 20) == 1800); }
