// The thread pool, and a host's threads in its place.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <set>
#include <thread>

#include "core/test_packs.hpp"
#include "support/allocations.hpp"

namespace oprack::test {
namespace {

// The ids of the pools' threads. `state` is Linux's letter for a thread's state, or empty for any.
std::set<pid_t> worker_ids(const std::string& state = "") {
  std::set<pid_t> ids;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    char line[64] = {};
    if (FILE* file = std::fopen((task.path() / "stat").c_str(), "r")) {
      if (std::fgets(line, sizeof line, file) &&
          std::string_view(line).find("(oprack-worker) " + state) != std::string_view::npos) {
        ids.insert(std::atoi(line));
      }
      std::fclose(file);
    }
  }
  return ids;
}

int own_workers(const std::string& state = "") {
  return static_cast<int>(worker_ids(state).size());
}

cpu_set_t mask_of(pid_t thread) {
  cpu_set_t mask;
  REQUIRE(sched_getaffinity(thread, sizeof mask, &mask) == 0);
  return mask;
}

void pin_this_thread() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
}

std::set<int64_t> workers_of(const Runtime& owner, int count, const char* meet = "yes") {
  const Tensor workers = owner.call("probe.tasks", {}, {{"count", count}, {"meet", meet}});
  return {workers.data<int64_t>(), workers.data<int64_t>() + count};
}

const std::set<int64_t> three_workers{0, 1, 2};

TEST_CASE("a one-shot call starts only as many threads as it has tasks") {
  const int before = own_workers();
  const Runtime owner = probe_runtime({.num_threads = 8});
  workers_of(owner, 1);
  CHECK(own_workers() <= before);
  CHECK(workers_of(owner, 3) == three_workers);
  CHECK(own_workers() <= before + 2);
  CHECK(own_workers() >= 2);
  CHECK(*workers_of(owner, 10'000, "no").rbegin() < 8);
}

TEST_CASE("idle workers sleep, and wake for the next call") {
  const Runtime owner = probe_runtime({.num_threads = 3});
  CHECK(workers_of(owner, 3) == three_workers);
  bool all_sleep = false;
  for (int tries = 0; tries < 6000 && !all_sleep; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    all_sleep = own_workers("S") == own_workers();
  }
  CHECK(all_sleep);
  CHECK(workers_of(owner, 3) == three_workers);
}

TEST_CASE("each worker begins with the task of its own number") {
  const Runtime owner = probe_runtime({.num_threads = 4});
  for (const int count : {4, 2, 3, 4}) {
    const Tensor workers = owner.call("probe.tasks", {}, {{"count", count}, {"meet", "yes"}});
    for (int task = 0; task < count; ++task) CHECK(workers.data<int64_t>()[task] == task);
  }
}

TEST_CASE("the pool respects the affinity mask of the main thread") {
  const cpu_set_t all = mask_of(0);
  pin_this_thread();
  const Runtime owner = probe_runtime();
  sched_setaffinity(0, sizeof all, &all);
  CHECK(owner.device().info().processor_count == 1);
  CHECK(workers_of(owner, 1000, "no") == std::set<int64_t>{0});
}

TEST_CASE(
    "planning starts the pool, whose threads inherit neither a pin nor a real-time priority") {
  const cpu_set_t all = mask_of(0);
  const std::set<pid_t> earlier = worker_ids();
  std::thread([&] {
    pin_this_thread();
    // Only a privileged process may use a real-time policy. The rest of the test holds without it.
    const sched_param priority{1};
    sched_setscheduler(0, SCHED_FIFO, &priority);
    const Runtime owner = probe_runtime({.num_threads = 3});
    CHECK(owner.device().info().processor_count == runtime().device().info().processor_count);
    const Plan plan(Operation(owner, "probe.tasks", {}, {}, {{"count", 3}, {"meet", "yes"}}),
                    owner.device());
    int started = 0;
    for (const pid_t worker : worker_ids()) {
      if (earlier.contains(worker)) continue;
      ++started;
      const cpu_set_t mask = mask_of(worker);
      CHECK(CPU_EQUAL(&mask, &all));
      CHECK(sched_getscheduler(worker) == sched_getscheduler(getpid()));
    }
    CHECK(started == 2);

    int64_t workers[3] = {};
    const int64_t before = allocation_count();
    plan.execute({}, {workers});
    CHECK(allocation_count() == before);
    CHECK(workers[2] == 2);
  }).join();
}

#ifdef HAS_OPENMP_HOST
TEST_CASE("OpenMP's binding of the main thread hides no processor, but the process's mask does") {
  const auto counts_in_host = [] {
    const auto host = built_pack("").parent_path().parent_path() / "openmp_host";
    FILE* pipe =
        popen(("OMP_PROC_BIND=true OMP_PLACES=threads '" + host.string() + "'").c_str(), "r");
    REQUIRE(pipe != nullptr);
    std::pair<int, int> counts;
    CHECK(std::fscanf(pipe, "%d %d", &counts.first, &counts.second) == 2);
    pclose(pipe);
    return counts;
  };
  CHECK(counts_in_host() == std::pair(1, runtime().device().info().processor_count));
  std::thread([&] {
    pin_this_thread();  // the child inherits the mask, as from `taskset`
    CHECK(counts_in_host() == std::pair(1, 1));
  }).join();
}
#endif

TEST_CASE("a plan's tables do not depend on the rounding mode of the thread that planned") {
  const Runtime owner = probe_runtime();
  std::fesetround(FE_UPWARD);
  const Tensor third = owner.call("probe.third", {});
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(*third.data<double>() == 0x1.5555555555555p-2);
}

TEST_CASE("a kernel that throws, on any thread, fails its call alone") {
  const Runtime owner = probe_runtime({.num_threads = 3});
  for (const auto& [count, at] : {std::pair(1, 0), {3, 0}, {3, 1}, {3, 2}}) {
    const Attribute attributes[] = {{"count", count}, {"throw_at", at}, {"meet", "yes"}};
    check_fails([&] { owner.call("probe.tasks", {}, attributes); }, OPRACK_INTERNAL_ERROR,
                {"probe.tasks: the task gave up"});
  }
  CHECK(workers_of(owner, 3) == three_workers);
}

TEST_CASE("many threads may call one runtime") {
  const Runtime owner = probe_runtime({.num_threads = 3});
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int count = 1; count < 1500; ++count) {
        const auto workers = workers_of(owner, count, "no");
        wrong += *workers.begin() < 0 || *workers.rbegin() > 2;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(wrong == 0);
}

TEST_CASE("after a fork both processes have threads" * doctest::test_suite("fork")) {
  std::optional<Runtime> owner = probe_runtime({.num_threads = 3});
  CHECK(workers_of(*owner, 3) == three_workers);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  const bool is_right = workers_of(*owner, 3) == three_workers;
  if (child == 0) {
    owner.reset();
    _exit(is_right ? 0 : 1);
  }
  CHECK(is_right);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a host can lend its own threads") {
  int jobs = 0;
  const oprack_executor executor{sizeof executor, 3, &jobs,
                                 [](void* user, int32_t count, void (*work)(void*), void* context) {
                                   ++*static_cast<int*>(user);
                                   std::vector<std::jthread> threads;
                                   threads.reserve(count);
                                   for (int i = 0; i < count; ++i)
                                     threads.emplace_back(work, context);
                                 }};
  const int before = own_workers();
  const Runtime owner = probe_runtime({.executor = &executor});
  CHECK(workers_of(owner, 3) == three_workers);
  CHECK(jobs == 1);
  CHECK(own_workers() <= before);
}

}  // namespace
}  // namespace oprack::test
