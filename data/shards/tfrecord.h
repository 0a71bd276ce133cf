#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/data/faults.h>

// TFRecord framing: a 64-bit length, its masked CRC32C, the payload, and the payload's masked
// CRC32C.
namespace maskwright {

/// The bytes that hold `payload` in a TFRecord file, such as a shard or TensorBoard's events.
[[nodiscard]] std::string frame_record(std::string_view payload);

struct RecordPlace {
  std::string_view file;  // Refers to the name given to `locate_records`.
  size_t index = 0;       // From 0.
  uint64_t offset = 0;    // Of the record's header.
  uint64_t length = 0;    // Of its payload.

  [[nodiscard]] uint64_t payload_offset() const;

  /// "a.tfrecord: record 3 at offset 1200", for messages.
  [[nodiscard]] std::string name() const;
};

/// Walks a file's record headers. One that is corrupt or cut off is an error, and ends the list.
[[nodiscard]] std::vector<RecordPlace> locate_records(const std::string& file, Faults& faults);

/// Throws an InputError if the payload does not match its CRC.
[[nodiscard]] std::string read_record(const RecordPlace& place);

}  // namespace maskwright
