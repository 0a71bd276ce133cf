#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include <maskwright/core/threads.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/loading/batch_maker.h>

namespace maskwright {
namespace {

int count_workers(const DataSpec& spec, int ranks) {
  constexpr int kMost = 32;
  constexpr int kMostRanksOnAMachine = 8;
  if (spec.workers > 0) return spec.workers;
  // One core is left for the thread that drives the GPU.
  return std::clamp(available_cores() / std::min(ranks, kMostRanksOnAMachine) - 1, 1, kMost);
}

}  // namespace

/// Workers take one image at a time, in order, so that the next batch is always the first to be
/// done.
class Loader::Pipeline {
 public:
  Pipeline(const Spec& spec, const Dataset& dataset, const LoaderOptions& options)
      : maker(spec, dataset, options),
        canvases(maker.sampler().canvases()),
        batch_size(options.batch_size),
        worker_count_(count_workers(spec.data, options.ranks)),
        depth_(2 + (2 * worker_count_ + batch_size - 1) / batch_size),
        next_index_(options.first_batch) {}

  ~Pipeline() { stop(); }

  Batch next() {
    std::unique_lock lock(mutex_);
    while (workers_.size() < worker_count_) workers_.emplace_back([this] { work(); });
    done_.wait(lock, [&] { return !jobs_.empty() && jobs_.front().done; });
    const std::exception_ptr failure = jobs_.front().failure;
    Batch batch = std::move(jobs_.front().batch);
    jobs_.pop_front();
    lock.unlock();
    room_.notify_all();
    if (failure) std::rethrow_exception(failure);
    return batch;
  }

  void seek(int64_t index) {
    stop();
    jobs_.clear();
    next_index_ = index;
  }

  BatchMaker maker;
  const std::vector<cv::Size> canvases;
  const int batch_size;

 private:
  struct Job {
    int64_t index = 0;
    int taken = 0;  // Entries.
    int filled = 0;
    std::mutex beginning;
    std::optional<Draft> draft;
    Batch batch;
    std::exception_ptr failure;
    bool done = false;
  };

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    room_.notify_all();
    workers_.clear();
    stopping_ = false;
  }

  void work() {
    std::unique_lock lock(mutex_);
    const auto has_entry = [&] { return !jobs_.empty() && jobs_.back().taken < batch_size; };
    while (true) {
      room_.wait(lock, [&] { return stopping_ || has_entry() || jobs_.size() < depth_; });
      if (stopping_) return;
      if (!has_entry()) jobs_.emplace_back().index = next_index_++;
      Job& job = jobs_.back();
      const int entry = job.taken++;
      attempt(job, lock, [&] { maker.fill(draft_of(job), entry); });
      if (++job.filled < batch_size) continue;
      if (!job.failure)
        attempt(job, lock, [&] { job.batch = maker.finish(std::move(*job.draft)); });
      job.done = true;
      done_.notify_one();
    }
  }

  Draft& draft_of(Job& job) const {
    const std::lock_guard lock(job.beginning);
    if (!job.draft) job.draft = maker.begin(job.index);
    return *job.draft;
  }

  /// Runs `step` outside the lock, and keeps what it throws for the caller of `next`.
  template <typename Step>
  static void attempt(Job& job, std::unique_lock<std::mutex>& lock, const Step& step) {
    lock.unlock();
    try {
      step();
      lock.lock();
    } catch (...) {
      lock.lock();
      job.failure = std::current_exception();
    }
  }

  const size_t worker_count_;
  const size_t depth_;  // Batches done or under way.
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable done_;
  std::deque<Job> jobs_;
  int64_t next_index_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

Loader::Loader(const Spec& spec, const Dataset& dataset, LoaderOptions options) {
  CV_Assert(options.batch_size > 0 && options.rank >= 0 && options.rank < options.ranks);
  // Whole images side by side beat OpenCV's threads within one. Setting them is not thread-safe.
  if (cv::getNumThreads() > 1) cv::setNumThreads(0);
  pipeline_ = std::make_unique<Pipeline>(spec, dataset, options);
}

Loader::~Loader() = default;

Batch Loader::next() { return pipeline_->next(); }

void Loader::seek(int64_t index) { pipeline_->seek(index); }

Batch Loader::largest_batch() const {
  BatchMaker& maker = pipeline_->maker;
  Draft draft = maker.begin(maker.sampler().first_largest_batch());
  parallel_for(pipeline_->batch_size,
               [&](size_t entry) { maker.fill(draft, static_cast<int>(entry)); });
  return maker.finish(std::move(draft));
}

const std::vector<cv::Size>& Loader::canvases() const { return pipeline_->canvases; }

int64_t Loader::epoch_size() const { return pipeline_->maker.sampler().epoch_size(); }

int64_t Loader::unreadable_images() const { return pipeline_->maker.cache().unreadable_images(); }

}  // namespace maskwright
