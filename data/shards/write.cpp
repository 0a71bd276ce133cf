#include <algorithm>
#include <optional>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/example.h>
#include <maskwright/data/shards/list.h>
#include <maskwright/data/shards/write.h>

namespace maskwright {
namespace {

constexpr int kMostShards = 99'999;  // What five digits can count.
constexpr size_t kImagesPerShard = 512;
constexpr size_t kRecordsPerCore = 16;  // Encoded ahead of the one that is being written.

size_t shard_length(size_t shard, size_t shards, size_t images) {
  return (images + shards - 1 - shard) / shards;
}

/// The records of one shard after another, encoded a few at a time on all cores.
class RecordQueue {
 public:
  RecordQueue(const Dataset& dataset, size_t shards) : dataset_(dataset), shards_(shards) {
    for (size_t shard = 0; shard < shards; ++shard) {
      for (size_t i = shard; i < dataset.images.size(); i += shards) order_.push_back(i);
    }
  }

  /// Valid until the next call.
  std::string_view next() {
    if (taken_ == ready_.size()) refill();
    return ready_[taken_++];
  }

 private:
  void refill() {
    const size_t total = order_.size();
    const size_t start = encoded_;
    ready_.resize(std::min(kRecordsPerCore * available_cores(), total - start));
    parallel_for(ready_.size(), [&](size_t k) {
      const size_t i = order_[start + k];
      const auto length =
          i < shards_ ? std::optional(shard_length(i, shards_, total)) : std::nullopt;
      ready_[k] = frame_record(encode_example(dataset_, dataset_.images[i], length));
    });
    taken_ = 0;
    encoded_ += ready_.size();
    if (encoded_ * 20 / total > start * 20 / total) {
      log_info("converted {} of {} images ({}%)", encoded_, total, encoded_ * 100 / total);
    }
  }

  const Dataset& dataset_;
  size_t shards_;
  std::vector<size_t> order_;
  std::vector<std::string> ready_;
  size_t taken_ = 0;
  size_t encoded_ = 0;
};

}  // namespace

std::vector<std::filesystem::path> convert_to_shards(const ConvertOptions& options) {
  const std::filesystem::path labels =
      std::filesystem::absolute(options.annotations / "").lexically_normal();
  const std::string tag = options.tag.empty() ? labels.parent_path().stem().string() : options.tag;
  if (tag.find('/') != std::string::npos) {
    refuse("the tag '{}' starts the names of files, so it cannot hold a /", tag);
  }
  if (options.shards < 0 || options.shards > kMostShards) {
    refuse("cannot write {} shards; ask for 1 to {}", options.shards, kMostShards);
  }
  const Dataset dataset =
      load_dataset(Spec{}, {.annotations = options.annotations, .images = options.images});
  const size_t images = dataset.images.size();
  if (images == 0) refuse("{}: has no images to convert", dataset.name);
  const int shards =
      options.shards > 0 ? options.shards : static_cast<int>((images - 1) / kImagesPerShard + 1);

  std::vector<std::filesystem::path> files;
  OutputGuard guard({.files = label_files(options.annotations),
                     .data = {{.annotations = options.annotations, .images = options.images}}});
  for (int shard = 0; shard < shards; ++shard) {
    files.push_back(fit_name(options.output / shard_name(tag, shard, shards)));
    guard.check_derived(files.back(), [](std::string_view bytes) {
      return bytes.find(kExactKey) != std::string_view::npos;
    });
  }
  // Only decoding finds damage inside a file, which is far harder to mend once it is in a shard.
  parallel_for(images, [&](size_t i) { (void)read_stored(dataset.images[i]); });

  RecordQueue queue(dataset, shards);
  for (int shard = 0; shard < shards; ++shard) {
    size_t left = shard_length(shard, shards, images);
    write_file(files[shard],
               [&] { return left-- > 0 ? std::optional(queue.next()) : std::nullopt; });
  }
  log_info("wrote {} images and {} objects to {}", images, dataset.objects.size(),
           (options.output / fmt::format("{}-*-of-{:05}.tfrecord", tag, shards)).string());
  return files;
}

}  // namespace maskwright
