#pragma once

#include <cstdio>
#include <map>
#include <string>

namespace maskwright {

struct Response {
  long status = 0;
  std::string failure;                         // Empty if the whole file arrived.
  std::map<std::string, std::string> headers;  // The first value of each, over all redirects.
};

/// Fetches `url` into `output`, in place of what that holds. After 408, 429, a server's error or a
/// broken connection it waits, as long as Retry-After says, and goes on from where it was.
/// `token` goes to the first host alone, and may be empty.
[[nodiscard]] Response download(const std::string& url, const std::string& token, FILE* output);

/// In lower-case hex.
[[nodiscard]] std::string sha256_of(std::string_view bytes);

/// The first of these environment variables that is set, or else `fallback`.
[[nodiscard]] std::string variable(std::initializer_list<const char*> names,
                                   const std::string& fallback = "");

}  // namespace maskwright
