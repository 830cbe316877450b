// Loading and saving: every format and dtype, damaged files, and saving whole or not at all.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/arrays.hpp"

using namespace oprack;
using namespace oprack::test;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

class Folder {
 public:
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  std::string put(const std::string& name, const std::string& bytes) const {
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
  }
  std::string get(const std::string& name) const {
    std::ifstream file(*this / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  int64_t file_count() const { return std::distance(fs::directory_iterator(path_), {}); }

 private:
  std::string path_ = scratch_folder();
};

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string npy(const std::string& dictionary, const std::string& data, char version = 1) {
  const auto length = static_cast<uint32_t>(dictionary.size() + 1);
  return "\x93NUMPY"s + version + '\0' + bytes_of({length}).substr(0, version == 1 ? 2 : 4) +
         dictionary + "\n" + data;
}

std::string npy_of(const std::string& descr, const std::string& shape, const std::string& data) {
  return npy("{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }", data);
}

void check_holds(const std::string& path, Dtype dtype, const Shape& shape,
                 const std::vector<Number>& values) {
  const Array got = read(load(device(), path));
  CHECK(got.dtype() == dtype);
  CHECK(got.shape() == shape);
  check_close(got, values);
}

void check_refused(const std::string& name, const std::string& bytes, std::string_view phrase) {
  const std::string path = Folder().put(name, bytes);
  check_fails([&] { load(device(), path); }, OPRACK_IO_ERROR, {name, phrase});
}

Tensor one_two_three() { return parse_tensor(device(), "1,2,3:u8"); }

// A pipe that already holds some bytes.
class Pipe {
 public:
  explicit Pipe(const std::string& bytes = {}) {
    REQUIRE(pipe(ends_) == 0);
    REQUIRE(write(ends_[1], bytes.data(), bytes.size()) == std::ssize(bytes));
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { close(ends_[kept_]); }

  // Each of these two closes the other end of the pipe.
  std::string reading_end() { return keep(0); }
  std::string writing_end() { return keep(1); }
  std::string path_of(int end) const { return "/dev/fd/" + std::to_string(ends_[end]); }

 private:
  std::string keep(int end) {
    kept_ = end;
    close(ends_[1 - end]);
    return path_of(end);
  }

  int ends_[2] = {};
  int kept_ = 0;
};

}  // namespace

TEST_CASE("every dtype, shape and layout comes back from every format") {
  const Folder folder;
  for (const sdk::NamedDtype& named : sdk::named_dtypes) {
    for (const Shape& shape : {Shape{}, Shape{7}, Shape{2, 3, 5}, Shape{4, 0, 2}}) {
      const Array values = uniform_array(named.dtype, shape, 1, 0, 100);
      for (const Order order : {Order::row_major, Order::fortran, Order::backwards}) {
        INFO(named.name, " of rank ", shape.size());
        const Placed placed(values, order);
        const bool has_npy = !(named.dtype == OPRACK_BF16 || named.dtype == OPRACK_C32);
        const std::string headed =
            folder / (has_npy && order != Order::fortran ? "x.npy" : "x.bin");
        save_all({placed, placed}, {headed, folder / "x.raw"});
        const Array got = read(load(device(), headed));
        CHECK(got.dtype() == named.dtype);
        CHECK(got.shape() == shape);
        CHECK(got.has_same_bits(values));
        CHECK(read(load_raw(device(), folder / "x.raw", named.dtype, shape)).has_same_bits(values));
      }
    }
  }
}

TEST_CASE("a .bin file has the codes and layout of the Ascend tools") {
  const Folder folder;
  const std::pair<const char*, int32_t> codes[] = {
      {"f32", 0},  {"f16", 1},   {"i8", 2},    {"i32", 3},  {"u8", 4},   {"i16", 6},
      {"u16", 7},  {"u32", 8},   {"i64", 9},   {"u64", 10}, {"f64", 11}, {"bool", 12},
      {"c64", 16}, {"c128", 17}, {"bf16", 27}, {"c32", 33}};
  for (const auto& [name, code] : codes) {
    save(parse_tensor(device(), "zeros:"s + name + ":2x3"), folder / "x.bin");
    const std::string zeros(6 * sdk::size_of(parse_dtype(name)), '\0');
    CHECK(folder.get("x.bin") == bytes_of<int32_t>({code, 2}) + bytes_of<int64_t>({2, 3}) + zeros);
  }
}

TEST_CASE(".npy files load as any version of NumPy writes them") {
  const Folder folder;
  const std::string six = bytes_of<int16_t>({1, 2, 3, 4, 5, 6});
  for (const char version : {1, 2, 3}) {
    const std::string text = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }   ";
    check_holds(folder.put("x.npy", npy(text, six, version)), OPRACK_I16, {2, 3},
                {1, 2, 3, 4, 5, 6});
  }
  check_holds(folder.put("python2.npy", npy_of("<i2", "(6L,)", six)), OPRACK_I16, {6},
              {1, 2, 3, 4, 5, 6});
  check_holds(
      folder.put("fortran.NPY", npy(R"({"shape":(2,3),"fortran_order":True,"descr":"=i2"})", six)),
      OPRACK_I16, {2, 3}, {1, 3, 5, 2, 4, 6});
  check_holds(folder.put("scalar", npy_of("|b1", "()", "\1")), OPRACK_BOOL, {}, {1});
  check_holds(folder.put("empty.npy", npy_of("<f8", "(0, 3)", "")), OPRACK_F64, {0, 3}, {});
  check_holds(folder.put("big.npy", npy_of(">c8", "(1,)", "\x3f\x80\0\0\xc0\0\0\0"s)), OPRACK_C64,
              {1}, {{1, -2}});
}

TEST_CASE("a header that claims too much is refused before any allocation") {
  const std::string huge = "(4294967296, 4294967296)";
  check_refused("x.npy", npy_of("<f4", huge, ""), "too large");
  check_refused("x.bin", bytes_of<int32_t>({0, 2}) + bytes_of<int64_t>({1L << 32, 1L << 32}),
                "too large");
  check_refused("x.npy", npy_of("<f4", "(1099511627776,)", "abcd"), "truncated");
  Pipe pipe(npy_of("<f4", "(1099511627776,)", "abcd"));
  check_fails([&] { load(device(), pipe.reading_end()); }, OPRACK_IO_ERROR, {"truncated"});
}

TEST_CASE("a pipe that is longer than what is read ahead must still have the right length") {
  constexpr int64_t bytes = 3 << 20;
  const auto load_from_pipe = [](int64_t length) {
    const std::string command = "head -c " + std::to_string(length) + " /dev/zero | tr '\\0' '\\7'";
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
    return load_raw(device(), "/dev/fd/" + std::to_string(fileno(pipe.get())), OPRACK_U8, {bytes});
  };
  const Array got = read(load_from_pipe(bytes));
  CHECK(std::count(got.data<uint8_t>(), got.data<uint8_t>() + bytes, 7) == bytes);
  check_fails([&] { load_from_pipe(bytes - 1); }, OPRACK_IO_ERROR, {"truncated", "has 3145727"});
  check_fails([&] { load_from_pipe(bytes + 1); }, OPRACK_IO_ERROR, {"too long"});
}

TEST_CASE("a damaged file is an error that names the file and the fault") {
  const std::string good = npy_of("<i2", "(2,)", "abcd");
  for (size_t length = 0; length < good.size(); ++length) {
    check_refused("x.npy", good.substr(0, length), length < 6 ? "not in the .npy" : "truncated");
  }
  check_refused("x.npy", good + "e", "i16 2 takes 4 bytes of data, but it has 5");
  check_refused("x.npy", npy("{}", "", 4), "version is 4");
  check_refused("x.npy", npy("{'descr': '<f4'}", ""), "lacks 'fortran_order'");
  check_refused("x.npy", npy("{'descr': '<f4', 'descr': '<f4'}", ""), "repeated");
  check_refused("x.npy", npy("{'descr': [('a', '<f4')]}", ""), "records");
  check_refused("x.npy", npy("{'descr", ""), "malformed");
  check_refused("x.npy", npy_of("|O", "()", ""), "'|O'");
  check_refused("x.npy", npy_of("<V2", "()", "ab"), "bf16 in .bin");
  check_refused("x.npy", npy_of("<f4", "(-1,)", ""), "negative");
  check_refused("x.npy", npy_of("<f4", "(99999999999999999999,)", ""), "extent");
  check_refused("x.bin", bytes_of<int32_t>({5, 0}), "5 is not a dtype code");
  check_refused("x.bin", bytes_of<int32_t>({0, -1}), "0 to 16, not -1");
  check_refused("x.bin", bytes_of<int32_t>({0, 1}), "truncated");
  check_refused("x.raw", "abcdefgh", "FILE:DTYPE:SHAPE");

  const Folder folder;
  check_fails([&] { load(device(), folder / "no.npy"); }, OPRACK_IO_ERROR, {"no.npy", "No such"});
  check_fails([&] { load(device(), folder / "."); }, OPRACK_IO_ERROR, {"directory"});
  check_fails([&] { load_raw(device(), "/dev/zero", OPRACK_F32, {4}); }, OPRACK_IO_ERROR,
              {"too long"});
}

TEST_CASE("a failed save leaves every file as it was") {
  const Folder folder;
  const std::string old = folder.put("old.npy", "old");
  const Tensor good = one_two_three();
  const auto check_fails_with = [&](const Tensor& second, const std::string& path,
                                    oprack_status status, std::string_view phrase) {
    check_fails(
        [&] {
          save_all({good, good, second}, {old, folder / "new.bin", path});
        },
        status, {phrase});
    CHECK(folder.get("old.npy") == "old");
    CHECK(folder.file_count() == 1);
  };
  check_fails_with(good, folder / "absent/x.npy", OPRACK_IO_ERROR, "No such");
  check_fails_with(good, folder / "x.txt", OPRACK_INVALID_ARGUMENT, ".npy, .bin or .raw");
  check_fails_with(good, folder / "./old.npy", OPRACK_INVALID_ARGUMENT, "twice");
  check_fails_with(good, "/dev/full", OPRACK_IO_ERROR, "No space");
  check_fails_with(good, Pipe().writing_end(), OPRACK_IO_ERROR, "cannot write");
  Pipe unread;
  check_fails_with(good, unread.writing_end(), OPRACK_IO_ERROR, "Broken pipe");
  for (const char* text : {"1:bf16", "1:c32"}) {
    check_fails_with(parse_tensor(device(), text), folder / "x.npy", OPRACK_INVALID_DTYPE, ".bin");
  }

  // A size limit fails a write part of the way through, as a full disk does.
  const Tensor large = normal(device(), OPRACK_F32, {100'000}, 0);
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{300'000, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  check_fails_with(large, folder / "large.npy", OPRACK_IO_ERROR, "too large");
  setrlimit(RLIMIT_FSIZE, &usual);
}

TEST_CASE("saving keeps permissions and symbolic links, and leaves nothing else") {
  const Folder folder;
  const fs::perms unusual = fs::perms::owner_all | fs::perms::group_read;
  fs::permissions(folder.put("real", "old"), unusual);
  fs::create_symlink("real", folder / "link.raw");
  fs::create_symlink("later", folder / "dangling.raw");
  const Tensor tensor = one_two_three();
  save_all({tensor, tensor}, {folder / "link.raw", folder / "dangling.raw"});
  CHECK(folder.get("real") == "\1\2\3");
  CHECK(folder.get("later") == "\1\2\3");
  CHECK(fs::status(folder / "real").permissions() == unusual);
  CHECK(fs::is_symlink(folder / "link.raw"));
  CHECK(fs::is_symlink(folder / "dangling.raw"));
  CHECK(folder.file_count() == 4);

  fs::create_symlink("loop.raw", folder / "loop.raw");
  check_fails([&] { save(tensor, folder / "loop.raw"); }, OPRACK_IO_ERROR, {"symbolic links"});
}

TEST_CASE("pipes and open descriptors are written in place") {
  Pipe pipe;
  save(one_two_three(), pipe.path_of(1));
  check_holds(pipe.reading_end(), OPRACK_U8, {3}, {1, 2, 3});

  const Folder folder;
  const int log = open(folder.put("log", "before ").c_str(), O_WRONLY | O_APPEND);
  save(one_two_three(), "/dev/fd/" + std::to_string(log), OPRACK_FORMAT_RAW);
  close(log);
  CHECK(folder.get("log") == "before \1\2\3");
}

TEST_CASE("a tensor argument names a file, with or without a header") {
  const Folder folder;
  const std::string base = folder / ".";
  const auto values_of = [&](const std::string& text) {
    return read(parse_tensor(device(), text, {.folder = base.c_str()}));
  };
  for (const std::string name : {"1.npy", "a b=é.npy", "12:30:00.npy", "1,2.npy", "[1].npy"}) {
    save(one_two_three(), folder / name);
    check_close(values_of(name), {1, 2, 3});
    check_close(values_of(folder / name), {1, 2, 3});
  }
  for (const std::string name : {"x.npy", "x.bin", "7", "a:b"}) {
    folder.put(name, "\1\2\3\4\5\6");
    check_close(values_of(name + ":uint8:2x3"), {1, 2, 3, 4, 5, 6});
    check_close(values_of(name + ":u8:2x3:order=F"), {1, 3, 5, 2, 4, 6});
  }
  check_fails([&] { values_of("x.bin:f32:2"); }, OPRACK_IO_ERROR, {"x.bin", "8 bytes", "has 6"});
  check_fails([&] { values_of("x.dat:f32"); }, OPRACK_IO_ERROR, {"FILE:DTYPE:SHAPE"});
}

TEST_CASE("null arguments are errors") {
  oprack_device* home = device().handle();
  oprack_tensor* tensor = nullptr;
  for (const oprack_status status :
       {oprack_tensor_load(nullptr, "x", &tensor), oprack_tensor_load(home, nullptr, &tensor),
        oprack_tensor_load_raw(home, "x", OPRACK_F32, 1, nullptr, &tensor),
        oprack_tensor_save(nullptr, "x.npy", 0), oprack_tensors_save(nullptr, nullptr, 1, 0),
        oprack_tensor_normal(home, OPRACK_F32, -1, nullptr, 0, &tensor),
        oprack_tensor_uniform(home, OPRACK_F32, 0, nullptr, 0, 1, 0, nullptr),
        oprack_tensor_parse(home, nullptr, nullptr, &tensor), oprack_literal_dtype("1", nullptr)}) {
    CHECK(status == OPRACK_INVALID_ARGUMENT);
  }
  CHECK(tensor == nullptr);
}
