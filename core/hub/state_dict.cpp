// The file is a ZIP archive without compression: data.pkl describes the tensors, and data/KEY holds
// each storage. LibTorch's own reader takes no OrderedDict, which every state dict is.
#include <cstring>
#include <map>
#include <stdexcept>
#include <vector>

#include <maskwright/core/hub/state_dict.h>
#include <maskwright/core/log.h>

namespace maskwright {
namespace {

/// Little-endian. Reading past the end throws std::out_of_range, as all else here does.
struct Cursor {
  std::string_view take(size_t count) {
    if (count > rest.size()) throw std::out_of_range("it ends early");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }
  uint32_t number(size_t width) {
    uint32_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }
  std::string_view line() { return take(std::min(rest.find('\n'), rest.size()) + 1); }

  std::string_view rest;
};

/// By their paths below the archive's one folder.
std::map<std::string_view, std::string_view> members_of(std::string_view zip) {
  const auto number = [&](size_t at, size_t width) { return Cursor{zip.substr(at)}.number(width); };
  const size_t end = zip.rfind("PK\5\6");
  if (end == std::string_view::npos) throw std::out_of_range("it is no ZIP archive");
  std::map<std::string_view, std::string_view> members;
  size_t entry = number(end + 16, 4);
  for (uint32_t left = number(end + 10, 2); left > 0; --left) {
    if (number(entry + 10, 2) != 0) throw std::out_of_range("it is compressed");
    const std::string_view path = zip.substr(entry + 46, number(entry + 28, 2));
    const size_t header = number(entry + 42, 4);
    const size_t start = header + 30 + number(header + 26, 2) + number(header + 28, 2);
    members[path.substr(path.find('/') + 1)] =
        Cursor{zip.substr(start)}.take(number(entry + 24, 4));
    entry += 46 + path.size() + number(entry + 30, 2) + number(entry + 32, 2);
  }
  return members;
}

/// A string or a global's name, a number, or a tuple. A call stands for its arguments, and a
/// dictionary is its keys and values in turn.
struct Object {
  std::string_view text;
  int64_t number = 0;
  std::vector<Object> items;
  int depth = 0;
};

class Unpickler {
 public:
  Object read(std::string_view pickle) {
    for (Cursor in{pickle};;) {
      const auto code = static_cast<uint8_t>(in.number(1));
      if (code == '.') return pop();
      act(code, in);
    }
  }

 private:
  void act(uint8_t code, Cursor& in) {
    switch (code) {
      case 0x80:
        in.take(1);
        break;  // The protocol.
      case 'Q':
        break;  // A storage is the tuple that names it.
      case '(':
        marks_.push_back(stack_.size());
        break;
      case 'c':
        in.line();
        stack_.push_back({in.line()});
        break;
      case 'X':
        stack_.push_back({in.take(in.number(4))});
        break;
      case 'K':
      case 'M':
      case 'J':
        stack_.push_back({.number = in.number(code == 'K' ? 1 : code == 'M' ? 2 : 4)});
        break;
      case ')':
      case '}':
      case 'N':
      case 0x88:
      case 0x89:  // Empty, None, True and False.
        stack_.emplace_back();
        break;
      case 't':
        gather(marked());
        break;
      case 0x85:
      case 0x86:
      case 0x87:
        gather(code - 0x84);
        break;
      case 's':
      case 'u': {
        gather(code == 's' ? 2 : marked());
        Object entries = pop();
        top().depth = std::max(top().depth, entries.depth);
        std::ranges::move(entries.items, std::back_inserter(top().items));
        break;
      }
      case 'R': {
        Object arguments = pop();
        top() = std::move(arguments);
        break;
      }
      case 'b':
        pop();
        break;  // The modules' versions.
      case 'q':
      case 'r':
        memo_[in.number(code == 'q' ? 1 : 4)] = top().text;
        break;
      case 'h':
      case 'j':
        stack_.push_back({memo_.at(in.number(code == 'h' ? 1 : 4))});
        break;
      default:
        throw std::out_of_range("it holds more than tensors");
    }
  }

  Object& top() { return stack_.at(stack_.size() - 1); }

  Object pop() {
    Object last = std::move(top());
    stack_.pop_back();
    return last;
  }

  size_t marked() {
    const size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return stack_.size() - mark;
  }

  void gather(size_t count) {
    constexpr int kDeepest = 16;
    if (count > stack_.size()) throw std::out_of_range("a tuple lacks items");
    Object tuple;
    for (tuple.items.resize(count); count > 0; --count) {
      tuple.depth = std::max(tuple.depth, top().depth + 1);
      tuple.items[count - 1] = pop();
    }
    if (tuple.depth > kDeepest) throw std::out_of_range("it is nested too deeply");
    stack_.push_back(std::move(tuple));
  }

  std::vector<Object> stack_;
  std::vector<size_t> marks_;
  std::map<uint32_t, std::string_view> memo_;
};

/// tensor: the arguments of _rebuild_tensor_v2, which are a storage, an offset, sizes and strides.
Array array_of(const Object& tensor, std::string_view storage) {
  std::vector<int64_t> shape;
  for (const Object& size : tensor.items.at(2).items) shape.push_back(size.number);
  size_t count = 1;
  for (size_t dim = shape.size(); dim-- > 0; count *= shape[dim]) {
    if (count > storage.size() ||
        (shape[dim] > 1 && std::cmp_not_equal(tensor.items.at(3).items.at(dim).number, count)))
      throw std::out_of_range("a tensor is not contiguous");
  }
  if (count > storage.size()) throw std::out_of_range("a tensor is larger than its storage");
  const std::string_view numbers =
      Cursor{storage.substr(tensor.items.at(1).number * sizeof(float))}.take(count * sizeof(float));
  Array array = Array::empty(DType::kFloat32, shape);
  std::ranges::copy(numbers, array.as<char>().begin());
  return array;
}

}  // namespace

Arrays read_state_dict(std::string_view bytes, const std::string& name) {
  try {
    const auto members = members_of(bytes);
    const Object dictionary = Unpickler().read(members.at("data.pkl"));
    Arrays arrays;
    for (size_t i = 0; i < dictionary.items.size(); i += 2) {
      const Object& tensor = dictionary.items.at(i + 1);
      const std::vector<Object>& storage = tensor.items.at(0).items;  // "storage", type, key, ...
      if (storage.at(1).text != "FloatStorage\n") continue;
      arrays[std::string(dictionary.items[i].text)] =
          array_of(tensor, members.at("data/" + std::string(storage.at(2).text)));
    }
    return arrays;
  } catch (const std::out_of_range& error) {
    refuse(
        "{}: is no state dict as torch.save writes it ({}); scripts/import-weights reads other "
        "forms",
        name, error.what());
  }
}

}  // namespace maskwright
