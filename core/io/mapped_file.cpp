#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>

namespace maskwright {

MappedFile::MappedFile(const std::filesystem::path& file, Access access) {
  struct stat status {};
  const bool regular = ::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  const int descriptor = regular ? ::open(file.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor >= 0) {
    const auto size = static_cast<size_t>(status.st_size);
    void* mapping = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    ::close(descriptor);
    if (mapping != MAP_FAILED) {
      ::madvise(mapping, size, access == Access::kSparse ? MADV_RANDOM : MADV_SEQUENTIAL);
      mapping_ = mapping;
      bytes_ = {static_cast<const char*>(mapping), size};
      return;
    }
  }
  copy_ = read_file(file);
  bytes_ = copy_;
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) ::munmap(mapping_, bytes_.size());
}

void MappedFile::release_before(size_t offset) {
  constexpr size_t kStep = size_t{2} << 20;  // A multiple of the page size.
  const size_t end = offset / kStep * kStep;
  if (mapping_ == nullptr || end <= released_) return;
  ::madvise(static_cast<char*>(mapping_) + released_, end - released_, MADV_DONTNEED);
  released_ = end;
}

}  // namespace maskwright
