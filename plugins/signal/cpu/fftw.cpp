// Opens FFTW and makes its plans. The few declarations here spare the build FFTW's headers.
#include "cpu/fftw.hpp"

#include <memory>
#include <mutex>

#include "oprack/sdk/symbol.hpp"

namespace oprack::signal::cpu {
namespace {

constexpr unsigned preserve_input = 1U << 4;
constexpr unsigned estimate = 1U << 6;       // plans without timing: quick, and the same each time
constexpr unsigned no_buffering = 1U << 14;  // a buffer would be allocated in each run

struct Dimension {
  ptrdiff_t extent, from_stride, to_stride;
};

// The library of threads is opened for the planner's lock, and brings the main one with it.
class Library {
 public:
  explicit Library(bool is_double) : prefix_(is_double ? "fftw_" : "fftwf_") {
    const char* file = is_double ? "libfftw3_threads.so.3" : "libfftw3f_threads.so.3";
    handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle_) {
      sdk::unsupported("it cannot be opened (", dlerror(), "); Debian and Ubuntu have it as ",
                       is_double ? "libfftw3-double3" : "libfftw3-single3");
    }
  }

  template <class Function>
  Function* find(const char* name) const {
    return sdk::find_symbol<Function>(handle_, "it must be 3.3.9 or newer, but",
                                      sdk::concat(prefix_, name).c_str());
  }

 private:
  const char* prefix_;
  void* handle_;
};

// FFTW has one planner in a process. Its own lock keeps a host's planning apart from ours; this
// one also covers the setting that is changed around it.
constinit std::mutex planner_mutex;

}  // namespace

FftwPlan::FftwPlan(bool is_double, int64_t length, int64_t count, bool inverse) {
  const Library library(is_double);
  execute_ = library.find<void(void*, const void*, void*)>("execute_dft");
  destroy_ = library.find<void(void*)>("destroy_plan");
  const auto make_thread_safe = library.find<void()>("make_planner_thread_safe");
  const auto thread_count = library.find<int()>("planner_nthreads");
  const auto set_thread_count = library.find<void(int)>("plan_with_nthreads");
  const auto make_plan =
      library
          .find<void*(int, const Dimension*, int, const Dimension*, void*, void*, int, unsigned)>(
              "plan_guru64_dft");

  // The planner only looks at the arrays' addresses, so their pages are never touched.
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= alignment);
  const size_t array_bytes = (length * count + 1) / 2 * (is_double ? 32 : 16);
  const std::unique_ptr<char[]> arrays(new char[2 * array_bytes]);
  // A lack of memory should be an error here, and not an abort in the planner.
  constexpr size_t planner_bytes = 4 << 20;
  ::operator delete(::operator new(planner_bytes));

  const Dimension line{length, 1, 1};
  const Dimension lines{count, length, length};
  const std::lock_guard lock(planner_mutex);
  make_thread_safe();
  const int host_threads = thread_count();
  if (host_threads > 1) set_thread_count(1);
  plan_ = make_plan(1, &line, 1, &lines, arrays.get(), arrays.get() + array_bytes, inverse ? 1 : -1,
                    estimate | preserve_input | no_buffering);
  if (host_threads > 1) set_thread_count(host_threads);
  if (!plan_) sdk::unsupported("it has no plan for the length ", length);
}

FftwPlan::~FftwPlan() {
  const std::lock_guard lock(planner_mutex);
  destroy_(plan_);
}

}  // namespace oprack::signal::cpu
