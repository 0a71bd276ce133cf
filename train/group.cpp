// LibTorch's headers hide these backends unless asked.
#define USE_C10D_GLOO
#ifdef MASKWRIGHT_NCCL
#define USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <atomic>
#include <future>
#include <thread>

#include <maskwright/core/log.h>
#include <maskwright/train/group.h>

namespace maskwright {
namespace {

using Backend = c10::intrusive_ptr<c10d::Backend>;
using Store = c10::intrusive_ptr<c10d::Store>;
using Timeout = std::chrono::milliseconds;

constexpr auto kHeartbeat = std::chrono::milliseconds(100);
enum Health : int64_t { kRunning, kDone, kFailed };

Store open_store(const Ranks& ranks, Timeout timeout) {
  if (ranks.size == 1) return c10::make_intrusive<c10d::HashStore>();
  if (!ranks.meeting_file.empty()) {
    // With no count of workers, the file stays until whoever made its folder removes that.
    Store store = c10::make_intrusive<c10d::FileStore>(ranks.meeting_file.string(), -1);
    store->setTimeout(timeout);
    return store;
  }
  return c10::make_intrusive<c10d::TCPStore>(
      ranks.host, c10d::TCPStoreOptions{.port = static_cast<uint16_t>(ranks.port),
                                        .isServer = ranks.rank == 0 && !ranks.launcher_serves,
                                        .waitWorkers = false,
                                        .timeout = timeout});
}

Store section(const Store& store, const Ranks& ranks, const std::string& name) {
  return c10::make_intrusive<c10d::PrefixStore>("maskwright/" + name + ranks.attempt, store);
}

/// Where the other ranks can reach this one; empty leaves it to GLOO_SOCKET_IFNAME. Gloo's own
/// choice is the host name's address, which on Debian and Ubuntu is 127.0.1.1.
std::string own_address(const Store& store, const Ranks& ranks) {
  if (ranks.size == 1 || !ranks.meeting_file.empty()) return "127.0.0.1";
  std::string address = address_towards(ranks.host);
  store->set(std::to_string(ranks.rank), address);
  if (std::getenv("GLOO_SOCKET_IFNAME") != nullptr) return {};
  // On rank 0's own machine that route is the loopback, so take the one to a rank elsewhere.
  for (int rank = 0; rank < ranks.size && is_loopback(address); ++rank) {
    const std::string theirs = store->get_to_str(std::to_string(rank));
    if (!is_loopback(theirs)) address = address_towards(theirs);
  }
  return address;
}

Backend open_gloo(const Store& store, const Ranks& ranks, const std::string& address,
                  Timeout timeout) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options =
      address.empty() ? Gloo::Options::create_default(timeout) : Gloo::Options::create(timeout);
  if (!address.empty()) options->devices = {Gloo::createDeviceForHostname(address)};
  return c10::make_intrusive<Gloo>(store, ranks.rank, ranks.size, options);
}

struct Meeting {
  Store store;
  Backend host, heartbeat;
};

Meeting meet(const Ranks& ranks, Timeout timeout) {
  try {
    const Store store = open_store(ranks, timeout);
    const std::string address = own_address(section(store, ranks, "address"), ranks);
    return {store, open_gloo(section(store, ranks, "host"), ranks, address, timeout),
            open_gloo(section(store, ranks, "heartbeat"), ranks, address, timeout)};
  } catch (const std::exception& error) {
    const std::string cause = cause_of(error);
    if (cause.find("EADDRINUSE") != std::string::npos) {
      refuse("rank 0 cannot listen on port {}: it is already in use; choose another MASTER_PORT",
             ranks.port);
    }
    throw std::runtime_error(fmt::format(
        "rank {} could not meet the other ranks{} within train.peer_timeout; check that all {} "
        "have started and can reach each other. ({})",
        ranks.rank,
        ranks.meeting_file.empty() ? fmt::format(" at {}:{}", ranks.host, ranks.port) : "",
        ranks.size, cause));
  }
}

/// c10d cannot be told to stop waiting, so it waits on a thread that can be left behind.
Meeting meet_while_children_live(const Ranks& ranks, Timeout timeout) {
  std::packaged_task<Meeting()> task([ranks, timeout] { return meet(ranks, timeout); });
  std::future<Meeting> meeting = task.get_future();
  std::thread(std::move(task)).detach();
  while (meeting.wait_for(kHeartbeat) != std::future_status::ready) check_children(ranks);
  return meeting.get();
}

Backend open_nccl([[maybe_unused]] const Store& store, [[maybe_unused]] const Ranks& ranks,
                  [[maybe_unused]] Timeout timeout) {
#ifdef MASKWRIGHT_NCCL
  auto options = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, ranks.rank, ranks.size, options);
#else
  refuse(
      "this build cannot train on several GPUs: CMake found no nccl.h (MASKWRIGHT_NCCL_INCLUDE)");
#endif
}

/// Gloo's own messages speak of sockets and buffers.
template <typename Call>
void with_peers(const Ranks& ranks, const Call& call) {
  try {
    call();
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    const std::string cause = error.what();
    throw std::runtime_error(fmt::format(
        "rank {} stops: another rank has ended, or did not answer within train.peer_timeout. The "
        "same command resumes from the last checkpoint. ({})",
        ranks.rank, cause.substr(0, cause.find('\n'))));
  }
}

void take_largest(c10d::Backend& backend, std::vector<int64_t>& values) {
  std::vector<at::Tensor> tensors{at::tensor(values, at::kLong)};
  backend.allreduce(tensors, {.reduceOp = c10d::ReduceOp::MAX})->wait();
  std::copy_n(tensors[0].data_ptr<int64_t>(), values.size(), values.begin());
}

}  // namespace

struct Group::Backends {
  /// A collective in a CUDA graph has no time-out, and would wait for a dead rank for ever.
  /// Aborting NCCL frees the GPU, and then the next call on the host throws.
  void watch() {
    std::vector<int64_t> worst{kRunning};
    try {
      while (worst[0] == kRunning) {
        std::this_thread::sleep_for(kHeartbeat);
        worst = {health};
        take_largest(*heartbeat, worst);
      }
    } catch (const std::exception&) {
      worst = {kFailed};
    }
    if (worst[0] == kFailed) abort_nccl();
  }

  void abort_nccl() {
    if (nccl && !aborted.exchange(true)) nccl->abort();
  }

  Store store;
  Backend host, heartbeat, nccl;
  std::atomic<int64_t> health = kRunning;
  std::atomic<bool> aborted = false;
  std::thread watcher;
};

Group::Group(const Ranks& ranks, at::Device device, int timeout_seconds) : ranks_(ranks) {
  if (!ranks.grouped) return;
  const Timeout timeout = std::chrono::seconds(timeout_seconds);
  const Meeting meeting = meet_while_children_live(ranks, timeout);
  backends_ = std::make_unique<Backends>();
  Backends& with = *backends_;
  std::tie(with.store, with.host, with.heartbeat) =
      std::tie(meeting.store, meeting.host, meeting.heartbeat);
  if (device.is_cuda()) {
    with.nccl = open_nccl(section(with.store, ranks, "nccl"), ranks, timeout);
    // The first collective connects the GPUs, which must not happen during a capture.
    const at::Tensor one = at::ones({1}, at::TensorOptions(device));
    sum(one);
    TORCH_CHECK(one.item<int>() == ranks.size, "NCCL did not reach every rank");
  }
  with.watcher = std::thread(&Backends::watch, &with);
}

Group::~Group() {
  if (!backends_) return;
  backends_->health = std::uncaught_exceptions() > 0 ? kFailed : kDone;
  backends_->watcher.join();
  if (backends_->nccl && !backends_->aborted) backends_->nccl->shutdown();
}

std::function<void()> Group::start_sum(const at::Tensor& tensor) {
  if (!backends_) return [] {};
  std::vector<at::Tensor> tensors{tensor.detach()};
  c10::intrusive_ptr<c10d::Work> work;
  with_peers(ranks_, [&] {
    work = (tensor.is_cuda() ? backends_->nccl : backends_->host)->allreduce(tensors);
  });
  return [this, work] { with_peers(ranks_, [&] { work->wait(); }); };
}

std::vector<int64_t> Group::largest(std::vector<int64_t> values) {
  if (backends_) with_peers(ranks_, [&] { take_largest(*backends_->host, values); });
  return values;
}

std::vector<std::string> Group::gather(const std::string& bytes) {
  if (!backends_) return {bytes};
  std::vector<int64_t> sizes(ranks_.size);
  sizes[ranks_.rank] = std::ssize(bytes);
  sizes = largest(sizes);

  std::vector<std::string> all;
  for (int rank = 0; rank < ranks_.size; ++rank) {
    all.push_back(rank == ranks_.rank ? bytes : std::string(sizes[rank], '\0'));
    if (sizes[rank] == 0) continue;
    std::vector<at::Tensor> tensors{at::from_blob(all.back().data(), {sizes[rank]}, at::kByte)};
    with_peers(ranks_, [&] { backends_->host->broadcast(tensors, {.rootRank = rank})->wait(); });
  }
  return all;
}

}  // namespace maskwright
