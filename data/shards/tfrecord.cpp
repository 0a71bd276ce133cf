#include <isa-l/crc.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <maskwright/core/limits.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/tfrecord.h>

namespace maskwright {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kCrcBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = sizeof(uint64_t) + kCrcBytes;

uint32_t masked_crc(std::string_view bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const uint32_t crc = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
  return std::rotr(crc, 15) + 0xa282ead8U;
}

template <typename Number>
std::string_view bytes_of(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

bool ends_with_its_crc(std::string_view bytes) {
  const size_t size = bytes.size() - kCrcBytes;
  return bytes.substr(size) == bytes_of(masked_crc(bytes.substr(0, size)));
}

// Sets `place.length` from the header, and returns what is wrong with the record, if anything.
std::string read_header(std::ifstream& stream, uint64_t file_size, RecordPlace& place) {
  std::string header(kHeaderBytes, '\0');
  if (!stream.seekg(static_cast<std::streamoff>(place.offset)).read(header.data(), kHeaderBytes)) {
    return "is cut off in its header; copy or convert the shard again";
  }
  if (!ends_with_its_crc(header)) {
    if (place.index > 0) return "has a length that fails its CRC; copy or convert the shard again";
    if (header.starts_with("\x1f\x8b")) return "is compressed; unpack the shard with gunzip";
    return "has a length that fails its CRC: the file is corrupt, or is no TFRecord file";
  }
  std::memcpy(&place.length, header.data(), sizeof place.length);
  if (place.length > kMaxRecordBytes) {
    return fmt::format("has {} bytes, and the limit is {}", place.length, kMaxRecordBytes);
  }
  const uint64_t end = place.payload_offset() + place.length + kCrcBytes;
  if (end <= file_size) return {};
  return fmt::format("is cut off {} bytes before its end; copy or convert the shard again",
                     end - file_size);
}

}  // namespace

std::string frame_record(std::string_view payload) {
  std::string record;
  record.reserve(kHeaderBytes + payload.size() + kCrcBytes);
  const uint64_t length = payload.size();
  for (const std::string_view part : {bytes_of(length), payload}) {
    record += part;
    record += bytes_of(masked_crc(part));
  }
  return record;
}

uint64_t RecordPlace::payload_offset() const { return offset + kHeaderBytes; }

std::string RecordPlace::name() const {
  return fmt::format("{}: record {} at offset {}", file, index, offset);
}

std::vector<RecordPlace> locate_records(const std::string& file, Faults& faults) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(file, error);
  std::ifstream stream(file, std::ios::binary);
  if (error || !stream) refuse("{}: cannot read the shard: {}", file, std::strerror(errno));

  std::vector<RecordPlace> places;
  for (RecordPlace place{.file = file}; place.offset < size; ++place.index) {
    if (const std::string problem = read_header(stream, size, place); !problem.empty()) {
      faults.error("broken shards", "{} {}", place.name(), problem);
      break;
    }
    places.push_back(place);
    place.offset = place.payload_offset() + place.length + kCrcBytes;
  }
  return places;
}

std::string read_record(const RecordPlace& place) {
  std::string bytes =
      read_bytes({std::string(place.file), place.payload_offset(), place.length + kCrcBytes});
  if (!ends_with_its_crc(bytes)) {
    refuse("{} fails its CRC; copy or convert the shard again", place.name());
  }
  bytes.resize(place.length);
  return bytes;
}

}  // namespace maskwright
