#pragma once

#include <stdexcept>

namespace maskwright {

/// A fault in what the user gave us: a file, a record, a flag or a spec. The binaries print its
/// message and exit with status 2; any other exception gives status 1.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace maskwright
