#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Video goes through the ffmpeg program, 4.4 or later: $MASKWRIGHT_FFMPEG, or else that on PATH.
namespace maskwright {

/// Frames a second, as a fraction.
struct FrameRate {
  int frames = 25;
  int seconds = 1;

  [[nodiscard]] double period() const { return static_cast<double>(seconds) / frames; }
};

[[nodiscard]] bool has_video_extension(const std::filesystem::path& file);

class Ffmpeg {
 public:
  /// Throws an InputError with the cure if the program does not run.
  Ffmpeg();

  /// The command that takes `input` to `output`, frame for frame. Both are lists of its arguments.
  [[nodiscard]] std::vector<std::string> command(const char* log_level,
                                                 const std::vector<std::string>& input,
                                                 const std::vector<std::string>& output) const;

  /// A path as an argument that means a file, whatever it looks like.
  [[nodiscard]] static std::string file_argument(const std::filesystem::path& file);

  /// What a line of its log says, if that is an error; otherwise empty.
  [[nodiscard]] static std::string error_in(const std::string& line);

 private:
  std::string program_;
  bool has_fps_mode_ = false;  // The name of -vsync since 5.1.
};

}  // namespace maskwright
