#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include <maskwright/core/log.h>
#include <maskwright/train/run/log/progress_bar.h>

namespace maskwright {
namespace {

constexpr auto kRedraw = std::chrono::milliseconds(100);
constexpr auto kPlainLine = std::chrono::seconds(10);
constexpr int64_t kBarWidth = 16;

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar() : terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(const Progress& training) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_time_ && training.step < training.steps) return;
  next_time_ = now + (terminal_ ? kRedraw : kPlainLine);

  std::string text = fmt::format("step {}/{}  loss {:.3f}", training.step, training.steps,
                                 training.values.at("loss"));
  if (training.seconds_left > 0 || training.step == training.steps) {
    text += fmt::format("  {:.1f} images/s  {} left", training.values.at("images_per_s"),
                        duration_text(training.seconds_left));
  }
  if (!terminal_) {
    log_line(LogLevel::kInfo, text);
    return;
  }
  const std::string done(kBarWidth * training.step / training.steps, '#');
  const std::string line = fmt::format("[{:.<{}}] {}", done, kBarWidth, text);
  // A line that wrapped could not be redrawn.
  std::fputs(("\r" + line.substr(0, terminal_width() - 1) + "\x1b[K").c_str(), stderr);
  drawn_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace maskwright
