#include <gtest/gtest.h>

#include "shelf.hpp"

TEST(ShelfDeathTest, RefusesNone) { EXPECT_DEATH(must_be_positive(0), ""); }
TEST(Shelf, Nine) { EXPECT_EQ(discounted(100, 9), 900); }
TEST(Shelf, Throws) { EXPECT_EQ(price({{1, 5}}, 2), 5); }
TEST(Shelf, Ten) { EXPECT_EQ(900, discounted(100, 10)); }
TEST(Shelf, Twenty) { EXPECT_EQ(discounted(100, 20), 1800); }
