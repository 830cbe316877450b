// The one-shot path. A repeated call whose outputs are given allocates nothing but a workspace.
#include "dispatch/one_shot.hpp"

#include <bit>

#include "device/context.hpp"
#include "dispatch/planner.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

class Invocation {
 public:
  Invocation(Context& context, const Schema& schema, const OneShot& request, uint64_t generation)
      : context_(context), schema_(schema), request_(request) {
    if (std::ssize(request.inputs) > schema.raw.input_count ||
        std::ssize(request.outputs) != schema.raw.output_count) {
      Call::check_counts(schema, static_cast<int32_t>(request.inputs.size()),
                         static_cast<int32_t>(request.outputs.size()));
      sdk::invalid_argument("it has ", schema.outputs.size(),
                            " outputs, but the call has room for ", request.outputs.size());
    }
    find_device();
    build_key(generation);
  }

  const internal::Key& key() const { return key_; }

  std::shared_ptr<const Plan> plan(const Registry& registry) const {
    Call call(schema_);
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      if (request_.inputs[i]) call.inputs[i] = request_.inputs[i]->value.layout;
    }
    for (size_t i = 0; i < request_.outputs.size(); ++i) {
      if (request_.outputs[i]) call.outputs[i] = request_.outputs[i]->value.layout;
    }
    for (uint64_t rest = request_.omitted_outputs; rest != 0; rest &= rest - 1) {
      call.omit_output(std::countr_zero(rest));
    }
    call.set_attributes(request_.attributes.data(),
                        static_cast<int32_t>(request_.attributes.size()));
    return make_plan(registry, *device_, call, {.kernel = std::string(request_.kernel)});
  }

  void launch(const Plan& plan) {
    Stream& stream = request_.stream ? *request_.stream : device_->default_stream();
    const void* inputs[OPRACK_MAX_OPERANDS];
    void* outputs[OPRACK_MAX_OPERANDS];
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      inputs[i] = request_.inputs[i] ? request_.inputs[i]->value.data : nullptr;
    }
    // The key records which scalars are given, so the plan holds the defaults of the others.
    const oprack_scalar* planned = plan.checks().planned_scalars();
    for (int i = 0; i < schema_.scalar_count; ++i) {
      if (!(given_scalars_ >> i & 1)) scalars_[i] = planned[i];
    }

    const bool is_capturing = !device_->is_cpu() && stream.is_capturing();
    oprack_tensor* made[OPRACK_MAX_OPERANDS];
    size_t ready = 0;
    try {
      for (; ready < request_.outputs.size(); ++ready) {
        oprack_tensor* given = request_.outputs[ready];
        if (plan.binding().call.omits(ready)) {
          outputs[ready] = made[ready] = nullptr;
          continue;
        }
        made[ready] = given ? given
                            : make_handle(allocate_tensor(*device_, plan.binding().output(ready),
                                                          is_capturing ? nullptr : &stream));
        outputs[ready] = made[ready]->value.data;
      }
      if (is_capturing) keep_for_capture(stream, request_.inputs, {made, ready});
      plan.invoke({inputs, outputs, scalars_}, stream);
    } catch (...) {
      for (size_t i = 0; i < ready; ++i) {
        if (!request_.outputs[i]) delete made[i];
      }
      throw;
    }
    std::copy_n(made, ready, request_.outputs.begin());
  }

 private:
  void find_device() {
    const char* first_name = nullptr;
    const auto note = [&](const oprack_tensor* tensor, const OperandRule& rule) {
      if (!tensor || tensor->value.device == device_) return;
      const Device& own = *tensor->value.device;
      if (&own.context() != &context_)
        sdk::invalid_argument(rule.raw.name, " belongs to another runtime");
      if (device_) {
        sdk::invalid_argument(first_name, " is on ", device_->name(), " and ", rule.raw.name,
                              " is on ", own.name(),
                              ", but they must be on one device; copy one of them first");
      }
      device_ = tensor->value.device;
      first_name = rule.raw.name;
    };
    for (size_t i = 0; i < request_.inputs.size(); ++i) note(request_.inputs[i], schema_.inputs[i]);
    for (size_t i = 0; i < request_.outputs.size(); ++i) {
      const oprack_tensor* output = request_.outputs[i];
      note(output, schema_.outputs[i]);
      if (output && output->value.is_read_only)
        sdk::invalid_argument(schema_.outputs[i].raw.name, " is read-only");
    }
    if (!device_) device_ = request_.stream ? &request_.stream->device() : &context_.devices.cpu();
    if (&device_->context() != &context_)
      sdk::invalid_argument("the stream belongs to another runtime");
    if (request_.stream) device_->check_owns(*request_.stream);
  }

  void build_key(uint64_t generation) {
    const auto add_tensor = [&](const oprack_tensor* tensor) {
      key_.add_layout(tensor ? &tensor->value.layout : nullptr);
    };
    key_.add(generation);
    key_.add(schema_.id);
    key_.add_pointer(device_);
    key_.add_text(request_.kernel);
    key_.add(request_.omitted_outputs);
    key_.add(request_.inputs.size());
    for (const oprack_tensor* input : request_.inputs) add_tensor(input);
    for (const oprack_tensor* output : request_.outputs) add_tensor(output);
    for (const oprack_named_value& given : request_.attributes) {
      const int index = schema_.attribute_index(sdk::or_empty(given.name));
      const AttributeRule& rule = schema_.attributes[index];
      key_.add(index);
      if (rule.scalar_index < 0) {
        key_.add_value(given.value);
      } else {
        scalars_[rule.scalar_index] = number_for(rule.raw, given.value);
        given_scalars_ |= uint64_t{1} << rule.scalar_index;
      }
    }
  }

  Context& context_;
  const Schema& schema_;
  const OneShot& request_;
  Device* device_ = nullptr;
  uint64_t given_scalars_ = 0;
  oprack_scalar scalars_[OPRACK_MAX_ATTRIBUTES];
  internal::Key key_;
};

}  // namespace

void invoke(Context& context, PlanCache& cache, const OneShot& request) {
  const uint64_t generation = cache.generation();
  if (const Schema* known = cache.find_schema(request.op)) {
    const bool was_cached = naming(*known, [&] {
      Invocation invocation(context, *known, request, generation);
      const auto plan = cache.plans.find(invocation.key());
      if (plan) invocation.launch(*plan);
      return plan != nullptr;
    });
    if (was_cached) return;
  }

  // The schema and the kernels must come from one scan, so a miss looks the schema up again.
  const auto registry = context.registry();
  const Schema& schema = context.libraries.schema(*registry, request.op);
  cache.add_schema(schema, generation);
  naming(schema, [&] {
    Invocation invocation(context, schema, request, generation);
    const auto plan = invocation.plan(*registry);
    cache.plans.add(invocation.key(), plan, plan->held_bytes());
    invocation.launch(*plan);
  });
}

}  // namespace oprack::core
