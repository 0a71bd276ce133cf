
#include <fstream>

#include <maskwright/core/cores.h>
#include <maskwright/core/io/seal.h>
#include <maskwright/core/text.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;
using testing::TemporaryFolder;

TEST_CASE("text: names cannot steer a terminal, and any script stays as it is") {
  CHECK(printable("a\x1b[2J\nb\x7f") == "a\\x1B[2J\\x0Ab\\x7F");
  CHECK(printable("\xc2\x9b"
                  "\xe2\x80\xae") == "\\xC2\\x9B\\xE2\\x80\\xAE");
  CHECK(printable("細胞 é 🙂") == "細胞 é 🙂");
  CHECK(to_utf8("caf\xe9 é\xf0") == "caf%E9 é%F0");
  CHECK(crc32_of("123456789") == 0xcbf43926);
}

TEST_CASE("seal: any change to a file breaks it") {
  const std::string whole = sealed("key=value\n# ", "config", "\n");
  const Recognizer is_ours = sealed_as("config");
  CHECK(is_ours(whole));
  CHECK_FALSE(sealed_as("labels")(whole));
  CHECK_FALSE(is_ours(whole + "x=1\n"));
  for (size_t at = 0; at + 1 < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    CHECK_FALSE(is_ours(changed));
    CHECK_FALSE(is_ours(whole.substr(0, at)));
  }
}

TEST_CASE("files: a write follows links, keeps the mode and takes the longest name") {
  const TemporaryFolder folder;
  const fs::path longest = folder / std::string(255, 'n');
  fs::create_symlink(longest.filename(), folder / "link");
  write_file(folder / "link", "first");
  fs::permissions(longest, fs::perms::owner_read | fs::perms::owner_write);
  write_file(folder / "link", "second");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(longest) == "second");
  CHECK(fs::status(longest).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 2);

  fs::create_symlink("loop", folder / "loop");
  CHECK_THROWS_WITH(write_file(folder / "loop", ""), Mentions("Too many levels"));
  CHECK_THROWS_WITH(write_file(longest / "below", ""), Mentions("Not a directory"));
  CHECK_THROWS_WITH(write_file(folder / std::string(256, 'n'), ""), Mentions("too long"));
  CHECK_THROWS_WITH(write_file("/dev/full", "x"), Mentions("No space left"));
}

TEST_CASE("files: names that are made too long stay apart, and keep their ending") {
  std::string stem;
  while (stem.size() < 300) stem += "細";
  const std::string first = fit_name(stem + "a" + stem + ".png");
  CHECK(first.size() <= 255);
  CHECK(first.ends_with(".png"));
  CHECK(to_utf8(first) == first);
  CHECK(first != fit_name(stem + "b" + stem + ".png"));
}

TEST_CASE("files: the next writer clears what a dead one left") {
  const TemporaryFolder folder;
  for (const char* name : {".a.onnx.999999999.partial", ".b.onnx.1.partial", "c.partial"}) {
    std::ofstream(folder / name) << "half";
  }
  write_file(folder / "a.onnx", "whole");
  CHECK_FALSE(fs::exists(folder / ".a.onnx.999999999.partial"));
  CHECK(fs::exists(folder / ".b.onnx.1.partial"));
  CHECK(fs::exists(folder / "c.partial"));
}

TEST_CASE("cores: the least quota of the groups above a process holds") {
  const TemporaryFolder root;
  CHECK_FALSE(cpu_quota(root.path()));
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pods/one\n");
    root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    CHECK_FALSE(cpu_quota(root.path()));
    root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
    root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  }
  SECTION("version 1, where a container sees its own group as the top") {
    root.write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK_FALSE(cpu_quota(root.path()));
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  }
  CHECK(cpu_quota(root.path()) == 3);
}

}  // namespace
}  // namespace maskwright
