#pragma once

#include <cstddef>
#include <cstdint>

/// How large an input may be. Each limit lies far above real use; an input past one is refused
/// before memory is set aside for it.
namespace maskwright {

inline constexpr int64_t kMaxImagePixels = int64_t{1} << 30;  // 32,768 by 32,768.
inline constexpr int64_t kMaxImageBytes = int64_t{1} << 34;   // Of its samples, decoded.
inline constexpr int kMaxChannels = 16;                       // Of a model's input.
inline constexpr int kMaxStoredChannels = 512;  // In a file, of which `data.channels` takes some.
inline constexpr int64_t kMaxPages = 100'000;   // Of a TIFF.
inline constexpr int64_t kMaxObjectsPerImage = 100'000;
inline constexpr int64_t kMaxPolygonPoints = 1'000'000;  // Over all parts of one object.
inline constexpr double kMaxCoordinate = 1'000'000;      // Pixels from 0; also an image's side.

/// Levels of lists and maps in JSON, YAML and TAO's text format.
inline constexpr int kMaxNesting = 64;

inline constexpr size_t kMaxRecordBytes = size_t{1} << 30;  // One TFRecord.
inline constexpr size_t kMaxHeaderBytes = 100'000'000;      // A safetensors header.
inline constexpr size_t kMaxSpecBytes = size_t{1} << 20;

inline constexpr int kMaxAttributes = 4;  // Names in data.attributes.
// For labels other than COCO's, whose files are read whole.
inline constexpr size_t kMaxLabelFileBytes = size_t{1} << 30;
inline constexpr int64_t kMaxLabelClasses = 100'000;

inline constexpr int kMaxExportBatch = 1024;

}  // namespace maskwright
