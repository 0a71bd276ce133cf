#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/shards/tfrecord.h>

// One image and its objects as a tf.Example with TAO's keys.
namespace maskwright {

/// TAO's keys round boxes to floats, turn polygons into pixels and forget unused classes. This key
/// holds JSON that keeps them, so that our shards give the very samples that their COCO file gives,
/// with no PNG to decode. Other readers ignore it, and so do we where its version is not ours.
inline constexpr std::string_view kExactKey = "maskwright/exact";
inline constexpr int kExactVersion = 1;

/// The first record of a shard also lists the classes, and `shard_records`, the shard's length.
[[nodiscard]] std::string encode_example(const Dataset& dataset, const ImageRecord& image,
                                         std::optional<size_t> shard_records);

struct DecodedExample {
  ImageRecord image;            // Its id and name are empty if the record has none.
  std::vector<Object> objects;  // `category` indexes `classes`, and `outline` lies in `outlines`.
  Classes classes;              // May repeat; each may lack its id or its name, but not both.
  OutlinePool outlines;
  std::optional<size_t> shard_records;
};

/// Throws an InputError that names `place`.
[[nodiscard]] DecodedExample decode_example(std::string_view payload, const RecordPlace& place);

}  // namespace maskwright
