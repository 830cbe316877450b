// The one-shot path. A repeated call with its outputs given allocates nothing but a workspace.
#include "dispatch/one_shot.hpp"

#include <cstring>

#include "device/context.hpp"
#include "dispatch/planner.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

// All that a plan depends on, as bytes. It stays on the stack unless it is very long.
class Key {
 public:
  template <class Plain>
  void add(const Plain& value) {
    add_bytes(&value, sizeof value);
  }
  void add_text(std::string_view text) {
    add(text.size());
    if (!text.empty()) add_bytes(text.data(), text.size());
  }
  void add_tensor(const oprack_tensor* tensor) {
    if (!tensor) return add(int32_t{-1});
    const Layout& layout = tensor->value.layout;
    add(layout.rank);
    add(layout.dtype);
    for (int axis = 0; axis < layout.rank; ++axis) {
      add(layout.shape[axis]);
      add(layout.strides[axis]);
    }
  }
  void add_value(const oprack_value& value) {
    add(value.kind);
    if (value.kind == OPRACK_KIND_STRING) {
      add(value.text != nullptr);
      add_text(sdk::or_empty(value.text));
    } else if (value.kind == OPRACK_KIND_INTEGER_LIST || value.kind == OPRACK_KIND_MODES) {
      add(value.item_count);
      for (int64_t i = 0; value.items && i < value.item_count; ++i) add(value.items[i]);
    } else if (value.kind == OPRACK_KIND_DTYPE) {
      add(value.dtype);
    } else {
      add(value.number);
    }
  }

  std::string_view view() const {
    return spilled_.empty() ? std::string_view(bytes_, size_) : spilled_;
  }

 private:
  void add_bytes(const void* data, size_t count) {
    if (spilled_.empty() && size_ + count <= sizeof bytes_) [[likely]] {
      std::memcpy(bytes_ + size_, data, count);
      size_ += count;
      return;
    }
    if (spilled_.empty()) spilled_.assign(bytes_, size_);
    spilled_.append(static_cast<const char*>(data), count);
  }

  char bytes_[1024];
  size_t size_ = 0;
  std::string spilled_;
};

class Invocation {
 public:
  Invocation(Context& context, const Schema& schema, const OneShot& request)
      : context_(context), schema_(schema), request_(request) {
    if (std::ssize(request.inputs) > schema.raw.input_count ||
        std::ssize(request.outputs) != schema.raw.output_count) {
      Call::check_counts(schema, static_cast<int32_t>(request.inputs.size()),
                         static_cast<int32_t>(request.outputs.size()));
      sdk::invalid_argument("it has ", schema.outputs.size(),
                            " outputs, but the call has room for ", request.outputs.size());
    }
    find_device();
    build_key();
  }

  std::string_view key() const { return key_.view(); }

  std::shared_ptr<const Plan> plan(const Registry& registry) const {
    Call call(schema_);
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      if (request_.inputs[i]) call.inputs[i] = request_.inputs[i]->value.layout;
    }
    for (size_t i = 0; i < request_.outputs.size(); ++i) {
      if (request_.outputs[i]) call.outputs[i] = request_.outputs[i]->value.layout;
    }
    call.set_attributes(request_.attributes.data(),
                        static_cast<int32_t>(request_.attributes.size()));
    return make_plan(registry, *device_, call, {.kernel = std::string(request_.kernel)});
  }

  void launch(const std::shared_ptr<const Plan>& plan) {
    Stream& stream = request_.stream ? *request_.stream : device_->default_stream();
    const void* inputs[OPRACK_MAX_OPERANDS];
    void* outputs[OPRACK_MAX_OPERANDS];
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      inputs[i] = request_.inputs[i] ? request_.inputs[i]->value.data : nullptr;
    }
    // The key holds which scalars are given, so the plan has the defaults of the rest.
    const oprack_scalar* planned = plan->checks().planned_scalars();
    for (int i = 0; i < schema_.scalar_count; ++i) {
      if (!(given_scalars_ >> i & 1)) scalars_[i] = planned[i];
    }

    oprack_tensor* made[OPRACK_MAX_OPERANDS];
    size_t ready = 0;
    try {
      for (; ready < request_.outputs.size(); ++ready) {
        oprack_tensor* given = request_.outputs[ready];
        made[ready] =
            given ? given
                  : make_handle(allocate_tensor(*device_, plan->binding().output(ready), &stream));
        outputs[ready] = made[ready]->value.data;
      }
      if (!device_->is_cpu() && stream.is_capturing()) device_->keep_for_graphs(plan);
      const Operands operands{inputs, outputs, scalars_};
      schema_.raw.data_error ? plan->execute_and_report(operands, stream)
                             : plan->execute(operands, stream);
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

  void build_key() {
    key_.add(schema_.id);
    key_.add(reinterpret_cast<uintptr_t>(device_));
    key_.add_text(request_.kernel);
    key_.add(request_.inputs.size());
    for (const oprack_tensor* input : request_.inputs) key_.add_tensor(input);
    for (const oprack_tensor* output : request_.outputs) key_.add_tensor(output);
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
  Key key_;
};

}  // namespace

void invoke(Context& context, PlanCache& cache, const OneShot& request) {
  if (const Schema* known = cache.find_schema(request.op)) {
    const bool was_cached = naming(*known, [&] {
      Invocation invocation(context, *known, request);
      const auto plan = cache.find_plan(invocation.key());
      if (plan) invocation.launch(plan);
      return plan != nullptr;
    });
    if (was_cached) return;
  }

  // Schema and kernels must come from one scan, so a miss looks the schema up again.
  const uint64_t generation = cache.generation();
  const auto registry = context.registry();
  const Schema& schema = context.libraries.schema(*registry, request.op);
  cache.add(schema, generation);
  naming(schema, [&] {
    Invocation invocation(context, schema, request);
    const auto plan = invocation.plan(*registry);
    cache.add(invocation.key(), plan, generation);
    invocation.launch(plan);
  });
}

}  // namespace oprack::core
