// asdBlas, Huawei's optional library of c64 matrix routines. Its linkage is C++.
#pragma once

#include <map>

#include "oprack/sdk/ascend.hpp"

namespace oprack::blas {

namespace ascend = sdk::ascend;

// One plan's handles. A handle serves one set of sizes, and is made when planning first sees them.
class AsdBlas {
 public:
  static constexpr int64_t max_product_size = 8192;
  static constexpr int64_t max_inverse_size = 256;
  static constexpr int64_t least_pivoted_size = 32;
  static constexpr int64_t max_inverse_batch = 3000;

  explicit AsdBlas(ascend::Cann cann) : cann_(cann) {
    if (!cann.has(create_)) sdk::unsupported("asdBlas (libasdsip.so) is not installed");
  }

  // out = a b, for packed row-major matrices. The library is column-major, so it is given b and a.
  void multiply(ascend::Queue& queue, const ascend::Array& out, const ascend::Array& a,
                const ascend::Array& b) {
    constexpr int32_t as_it_is = 0;
    const int64_t m = sdk::extent(b, -1);
    const int64_t n = sdk::extent(a, -2);
    const int64_t k = sdk::extent(a, -1);
    // The library does not say that it leaves `out` unread when beta is 0.
    queue.fill(out, ascend::whole(0));
    run(
        queue, {m, n, k},
        [&](void* handle) {
          cann_.call("_ZN6AsdSip20asdBlasMakeCgemmPlanEPvNS_18asdBlasOperation_tES1_llllll", handle,
                     as_it_is, as_it_is, m, n, k, m, k, m);
        },
        [&](void* handle, ascend::Descriptors& describe) {
          const sdk::c64 one{1, 0};
          const sdk::c64 zero{0, 0};
          cann_.call(
              "_ZN6AsdSip12asdBlasCgemmEPvNS_18asdBlasOperation_tES1_"
              "lllRKSt7complexIfEP9aclTensorlS7_lS5_S7_l",
              handle, as_it_is, as_it_is, m, n, k, &one, describe(reshaped(b, {m, k})), m,
              describe(reshaped(a, {k, n})), k, &zero, describe(reshaped(out, {m, n})), m);
        });
  }

  // For packed arrays of rank 3. A singular matrix goes unreported.
  void invert(ascend::Queue& queue, const ascend::Array& out, const ascend::Array& a) {
    const int64_t batch = a.shape[0];
    const int64_t n = a.shape[1];
    const ascend::Array unused_info = queue.temporary(OPRACK_I32, batch);
    run(
        queue, {batch, n},
        [&](void* handle) {
          cann_.call("_ZN6AsdSip29asdBlasMakeCmatinvBatchedPlanEPvll", handle, n, batch);
        },
        [&](void* handle, ascend::Descriptors& describe) {
          cann_.call("_ZN6AsdSip21asdBlasCmatinvBatchedEPvlP9aclTensorlS2_lS2_l", handle, n,
                     describe(a), n, describe(out), n, describe(unused_info), batch);
        });
  }

 private:
  static constexpr const char* create_ = "_ZN6AsdSip13asdBlasCreateERPv";

  struct Plan {
    ascend::Handle handle;
    size_t workspace_bytes = 0;
  };

  template <class MakePlan, class Launch>
  void run(ascend::Queue& queue, const ascend::Integers& sizes, MakePlan make_plan, Launch launch) {
    if (queue.planning() && !plans_.contains(sizes)) {
      Plan plan{cann_.own("_ZN6AsdSip14asdBlasDestroyEPv",
                          [&](void** handle) { cann_.call(create_, handle); })};
      make_plan(plan.handle.get());
      cann_.call("_ZN6AsdSip23asdBlasGetWorkspaceSizeEPvRm", plan.handle.get(),
                 &plan.workspace_bytes);
      plans_.emplace(sizes, std::move(plan));
    }
    const Plan& plan = plans_.at(sizes);
    const ascend::Queue::Scope scope(queue);
    void* workspace = queue.reserve(plan.workspace_bytes);
    if (queue.planning()) return;
    // The workspace and the stream are state of the handle, which threads share.
    const std::lock_guard lock(mutex_);
    cann_.call("_ZN6AsdSip19asdBlasSetWorkspaceEPvS0_", plan.handle.get(), workspace);
    cann_.call("_ZN6AsdSip16asdBlasSetStreamEPvS0_", plan.handle.get(), queue.stream());
    ascend::Descriptors describe(cann_);
    launch(plan.handle.get(), describe);
  }

  ascend::Cann cann_;
  std::map<ascend::Integers, Plan> plans_;
  std::mutex mutex_;
};

}  // namespace oprack::blas
