#pragma once

// LibTorch's logging defines CHECK too.
#undef CHECK

// Debian 12 has Catch2 2; later systems have Catch2 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
inline auto Mentions(const std::string& text) { return Catch::Matchers::ContainsSubstring(text); }
#else
#include <catch2/catch.hpp>
inline auto Mentions(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif
