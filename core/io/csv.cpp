#include <fmt/format.h>

#include <cmath>

#include <maskwright/core/io/csv.h>
#include <maskwright/core/text.h>

namespace maskwright {

std::string csv_text(std::string_view text) {
  std::string cell = to_utf8(text);
  if (const size_t first = cell.find_first_not_of(" \t\r\n");
      first != std::string::npos && cell.find_first_of("=+-@") == first) {
    cell.insert(0, "'");
  }
  // In much of the world, spreadsheets split at semicolons.
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csv_number(double number) {
  return std::abs(number) < 1e6 ? fmt::format("{:.7g}", number) : fmt::format("{:.0f}", number);
}

}  // namespace maskwright
