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

namespace maskwright::testing {

inline bool has_skipped = false;

/// Makes the program end with the status that CTest counts as skipped. So that this hides no other
/// test, tag the one that may call it [gpu] or [shared]: each of those runs by itself.
inline void skip(const std::string& need) {
  WARN("SKIPPED: needs " << need);
  has_skipped = true;
}

}  // namespace maskwright::testing
