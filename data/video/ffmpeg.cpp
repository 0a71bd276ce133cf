#include <algorithm>
#include <array>
#include <cstdlib>
#include <system_error>

#include <maskwright/core/io/child_process.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/video/ffmpeg.h>

namespace maskwright {

bool has_video_extension(const std::filesystem::path& file) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".3gp",  ".asf",  ".avi", ".dv",    ".flv", ".gif",  ".h264", ".h265",
       ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov",  ".mp4",  ".mpeg",
       ".mpg",  ".mts",  ".mxf", ".ogv",   ".ts",  ".webm", ".wmv",  ".y4m"});
  return std::ranges::count(kExtensions, spec_detail::lower_case(file.extension().string())) > 0;
}

Ffmpeg::Ffmpeg() {
  const char* named = std::getenv("MASKWRIGHT_FFMPEG");
  const bool is_named = named != nullptr && *named != '\0';
  program_ = is_named ? named : "ffmpeg";
  std::string fault = "it does not answer as ffmpeg does";
  try {
    ChildProcess process({program_, "-hide_banner", "-h", "long"}, [](const std::string&) {});
    std::string help(size_t{1} << 18, '\0');
    help.resize(process.read(help));
    has_fps_mode_ = help.find("\n-fps_mode") != std::string::npos;
    if (has_fps_mode_ || help.find("\n-vsync") != std::string::npos) return;
  } catch (const std::system_error& error) {
    fault = error.code().message();
  }
  refuse(
      "video needs the ffmpeg program, and {}{} cannot be run: {}; install it, as with `apt "
      "install "
      "ffmpeg`, or set MASKWRIGHT_FFMPEG to its path",
      is_named ? "MASKWRIGHT_FFMPEG=" : "", program_, fault);
}

std::vector<std::string> Ffmpeg::command(const char* log_level,
                                         const std::vector<std::string>& input,
                                         const std::vector<std::string>& output) const {
  std::vector<std::string> words{program_,
                                 "-hide_banner",
                                 "-nostdin",
                                 "-nostats",
                                 "-y",
                                 "-loglevel",
                                 std::string("repeat+level+") + log_level,
                                 "-protocol_whitelist",
                                 "file,pipe"};
  words.insert(words.end(), input.begin(), input.end());
  words.insert(words.end(), {has_fps_mode_ ? "-fps_mode" : "-vsync", "passthrough"});
  words.insert(words.end(), output.begin(), output.end());
  return words;
}

std::string Ffmpeg::file_argument(const std::filesystem::path& file) {
  return "file:" + file.string();
}

std::string Ffmpeg::error_in(const std::string& line) {
  for (const std::string_view level : {"[error] ", "[fatal] "}) {
    if (const size_t at = line.find(level); at != std::string::npos)
      return line.substr(at + level.size(), 200);
  }
  return {};
}

}  // namespace maskwright
