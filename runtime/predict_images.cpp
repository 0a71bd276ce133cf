#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>

#include <maskwright/core/threads.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/runtime/object_limit.h>
#include <maskwright/runtime/predict_images.h>
#include <maskwright/runtime/task_outputs.h>
#include <maskwright/runtime/views.h>

namespace maskwright {
namespace {

constexpr size_t kBatchesFilling = 2;
constexpr size_t kBatchesRunning = 2;

/// One image on its way.
struct Job {
  size_t index = 0;
  cv::Mat image;
  std::vector<InputView> views;
  std::vector<Prediction> parts;  // For each view.
  std::atomic<size_t> to_place = 0;
  std::atomic<size_t> to_finish = 0;
};

struct Slot {
  std::shared_ptr<Job> job;
  size_t view = 0;
};

struct Batch {
  Array images;
  std::vector<Slot> slots;
  std::vector<std::future<void>> placing;
  std::future<Arrays> outputs;
};

/// Only the calling thread ever waits, so the workers cannot block each other.
class Pipeline {
 public:
  Pipeline(Predictor& predictor, const ImageStream& stream)
      : predictor_(predictor),
        spec_(predictor.spec()),
        stream_(stream),
        batch_size_(predictor.batch_size()),
        threads_(std::min<size_t>(spec_.data.workers > 0 ? spec_.data.workers : available_cores(),
                                  spec_.data.tiles.enabled ? SIZE_MAX : stream.count)),
        workers_(threads_) {}

  /// After a failure the model may still be reading a batch.
  ~Pipeline() {
    for (const Batch& batch : running_) {
      if (batch.outputs.valid()) batch.outputs.wait();
    }
  }

  void run() {
    // Images worth tiling are large, and each keeps the model busy for long.
    const size_t ahead =
        spec_.data.tiles.enabled ? std::min<size_t>(threads_, 4) : threads_ + batch_size_;
    std::deque<std::pair<std::shared_ptr<Job>, std::future<void>>> reading;
    size_t count = stream_.count;
    for (size_t next = 0; !is_stopped();) {
      for (; next < count && reading.size() < ahead; ++next) {
        if (stream_.has && !stream_.has(next)) {
          count = next;
          break;
        }
        const auto job = std::make_shared<Job>();
        job->index = next;
        reading.emplace_back(job, workers_.submit([this, job] { read(*job); }));
      }
      if (reading.empty()) break;
      reading.front().second.get();
      const std::shared_ptr<Job> job = std::move(reading.front().first);
      reading.pop_front();
      for (size_t view = 0; view < job->views.size() && !is_stopped(); ++view) add({job, view});
    }
    while (!filling_.empty() && !is_stopped()) launch();
    while (!running_.empty()) collect();
    settle(0);
    limits_.log(done_, stream_.name);
  }

 private:
  [[nodiscard]] bool is_stopped() const { return stream_.stop && stream_.stop(); }

  void read(Job& job) {
    job.image = stream_.read(job.index);
    if (job.image.empty()) {
      ++done_;
      return;
    }
    job.views = views_of(job.image.size(), spec_);
    job.parts.resize(job.views.size());
    job.to_place = job.to_finish = job.views.size();
    if (job.image.type() != pixel_type(spec_))
      job.image = to_pixels({job.image}, spec_, "the image");
  }

  void add(const Slot& slot) {
    if (filling_.empty() || filling_.back().slots.size() == batch_size_) {
      if (filling_.size() == kBatchesFilling) launch();
      filling_.emplace_back().images = empty_pixels(spec_, static_cast<int64_t>(batch_size_),
                                                    input_size(spec_), predictor_.allocator());
    }
    Batch& batch = filling_.back();
    const auto n = static_cast<int64_t>(batch.slots.size());
    batch.slots.push_back(slot);
    batch.placing.push_back(workers_.submit([this, slot, images = batch.images, n] {
      Job& job = *slot.job;
      place_image(job.image, job.views[slot.view].placement, spec_.data.interpolation,
                  image_view(images, n));
      if (--job.to_place == 0 && !stream_.keep_images) job.image.release();
    }));
  }

  void launch() {
    Batch batch = std::move(filling_.front());
    filling_.pop_front();
    for (std::future<void>& placed : batch.placing) placed.get();
    batch.placing.clear();
    for (size_t n = batch.slots.size(); n < batch_size_; ++n) {
      image_view(batch.images, static_cast<int64_t>(n)).reshape(1).setTo(0);
    }
    batch.outputs = predictor_.predict(batch.images);
    running_.push_back(std::move(batch));
    if (running_.size() > kBatchesRunning) collect();
  }

  void collect() {
    Batch& batch = running_.front();
    const auto outputs = std::make_shared<const Arrays>(batch.outputs.get());
    int64_t n = 0;
    for (const Slot& slot : batch.slots) {
      finishing_.push_back(
          workers_.submit([this, slot, outputs, n] { finish(slot, *outputs, n); }));
      ++n;
    }
    running_.pop_front();
    settle(threads_ + 2 * batch_size_);
  }

  void finish(const Slot& slot, const Arrays& outputs, int64_t n) {
    Job& job = *slot.job;
    const TaskOutputs& decoder = task<TaskOutputs>(spec_);
    job.parts[slot.view] = decoder.decode(outputs, n, job.views[slot.view]);
    limits_.add(job.index, outputs, n);
    if (--job.to_finish > 0) return;
    stream_.consume(job.index, job.image, decoder.merge(job.views, std::move(job.parts)));
    job.image.release();
    ++done_;
  }

  /// Waits until no more than `allowed` views are left to finish.
  void settle(size_t allowed) {
    for (; finishing_.size() > allowed; finishing_.pop_front()) finishing_.front().get();
    if (stream_.progress) stream_.progress(done_);
  }

  Predictor& predictor_;
  const Spec& spec_;
  const ImageStream& stream_;
  size_t batch_size_;
  size_t threads_;
  std::atomic<size_t> done_ = 0;
  LimitWatch limits_{spec_.model};
  std::deque<Batch> filling_;
  std::deque<Batch> running_;
  std::deque<std::future<void>> finishing_;
  ThreadPool workers_;  // Last, so that its threads end before what they use.
};

}  // namespace

void predict_images(Predictor& predictor, const ImageStream& stream) {
  Pipeline(predictor, stream).run();
}

Prediction predict_pixels(Predictor& predictor, const cv::Mat& pixels) {
  Prediction result;
  predict_images(predictor, {.count = 1,
                             .read = [&](size_t) { return cv::Mat(pixels); },
                             .consume = [&](size_t, const cv::Mat&,
                                            Prediction made) { result = std::move(made); }});
  return result;
}

Prediction predict(Predictor& predictor, const cv::Mat& image) {
  return predict_pixels(predictor, to_pixels({image}, predictor.spec(), "the image"));
}

}  // namespace maskwright
