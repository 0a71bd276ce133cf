#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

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

  Batch next() {
    start_jobs();
    for (const std::future<void>& entry : jobs_.front()->entries) entry.wait();
    const std::unique_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    start_jobs();
    for (std::future<void>& entry : job->entries) entry.get();
    return std::move(job->batch);
  }

  void seek(int64_t index) {
    workers_.reset();
    jobs_.clear();
    next_index_ = index;
  }

  BatchMaker maker;
  const std::vector<cv::Size> canvases;
  const int batch_size;

 private:
  struct Job {
    int64_t index = 0;
    std::vector<std::future<void>> entries;
    std::atomic<int> filled = 0;
    std::mutex beginning;
    std::optional<Draft> draft;
    Batch batch;
  };

  void start_jobs() {
    if (!workers_) workers_.emplace(worker_count_);
    while (jobs_.size() < depth_) {
      Job& job = *jobs_.emplace_back(std::make_unique<Job>());
      job.index = next_index_++;
      for (int entry = 0; entry < batch_size; ++entry) {
        job.entries.push_back(workers_->submit([this, &job, entry] {
          Draft& draft = draft_of(job);
          maker.fill(draft, entry);
          if (++job.filled == batch_size) job.batch = maker.finish(std::move(draft));
        }));
      }
    }
  }

  Draft& draft_of(Job& job) const {
    const std::lock_guard lock(job.beginning);
    if (!job.draft) job.draft = maker.begin(job.index);
    return *job.draft;
  }

  const size_t worker_count_;
  const size_t depth_;  // Batches done or under way.
  std::deque<std::unique_ptr<Job>> jobs_;
  int64_t next_index_;
  std::optional<ThreadPool> workers_;  // Last, so that its threads end before what they use.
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
