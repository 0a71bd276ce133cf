#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include <maskwright/data/image/tiff_file.h>

namespace maskwright {
namespace {

TiffFile::State& state_of(void* handle) { return *static_cast<TiffFile::State*>(handle); }

tmsize_t read_some(thandle_t handle, void* to, tmsize_t size) {
  TiffFile::State& state = state_of(handle);
  const std::string_view part =
      state.bytes.substr(std::min<uint64_t>(state.at + state.shift, state.bytes.size()), size);
  std::ranges::copy(part, static_cast<char*>(to));
  state.at += part.size();
  state.ran_out = state.ran_out || std::ssize(part) < size;
  return std::ssize(part);
}

tmsize_t write_some(thandle_t handle, void* from, tmsize_t size) {
  TiffFile::State& state = state_of(handle);
  state.written.resize(std::max<size_t>(state.written.size(), state.at + size));
  std::memcpy(state.written.data() + state.at, from, size);
  state.bytes = state.written;
  state.at += size;
  return size;
}

toff_t size_of_file(thandle_t handle) { return state_of(handle).bytes.size(); }

toff_t seek_to(thandle_t handle, toff_t offset, int whence) {
  uint64_t& at = state_of(handle).at;
  return at = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? at : size_of_file(handle));
}

int close_nothing(thandle_t /*handle*/) { return 0; }

[[maybe_unused]] int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/,
                              const char* format, va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  if (state_of(handle).complaint.empty()) state_of(handle).complaint = text.data();
  return 1;
}

/// Most warnings are of tags that libtiff does not know. libjpeg's are of pixels that it made up.
[[maybe_unused]] int on_warning(TIFF* tiff, void* handle, const char* module, const char* format,
                                va_list arguments) {
  if (module == nullptr || std::string_view(module) != "JPEGLib") return 1;
  state_of(handle).made_up = true;
  return on_error(tiff, handle, module, format, arguments);
}

}  // namespace

TiffFile::TiffFile(std::string_view bytes) : state{.bytes = bytes} { open("rm"); }

TiffFile::TiffFile() { open("w"); }

void TiffFile::open(const char* mode) {
#if TIFFLIB_VERSION >= 20221213  // 4.5 has handlers for each file; before, they are the process's.
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, &state);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, &state);
  handle_.reset(TIFFClientOpenExt("TIFF", mode, &state, read_some, write_some, seek_to,
                                  close_nothing, size_of_file, nullptr, nullptr, options.get()));
#else
  [[maybe_unused]] static const TIFFErrorHandler kBefore = TIFFSetWarningHandler(nullptr);
  handle_.reset(TIFFClientOpen("TIFF", mode, &state, read_some, write_some, seek_to, close_nothing,
                               size_of_file, nullptr, nullptr));
#endif
}

std::string TiffFile::text(uint32_t tag) const {
  const TIFFField* field = TIFFFindField(get(), tag, TIFF_ASCII);
  const char* letters = nullptr;
  if (field == nullptr) return {};
  if (TIFFFieldPassCount(field) == 0) {
    return TIFFGetField(get(), tag, &letters) != 0 && letters != nullptr ? letters : "";
  }
  uint32_t count = 0;
  if (TIFFGetField(get(), tag, &count, &letters) == 0 || letters == nullptr) return {};
  return {letters, strnlen(letters, count)};
}

std::string TiffFile::finish() {
  handle_.reset();
  return std::move(state.written);
}

}  // namespace maskwright
