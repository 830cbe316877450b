// Plans pointwise programs for the CPU, and shares their blocks out among threads.
#include "device/cpu/pointwise/engine.hpp"

#include <utility>

#include "device/cpu/pointwise/plan.hpp"

namespace oprack::core {
namespace {

// Elements times steps. Less than this is done before another thread could wake.
constexpr int64_t least_task_work = 1 << 15;
constexpr int64_t tasks_per_thread = 4;
// Bytes of a run. The lines at its ends are written as usual, so they must be few of the whole; and
// it needs a buffer.
constexpr int64_t shortest_stream = 512;
constexpr int64_t longest_stream = 32 << 10;
// A piece of a streamed run: the bytes that one step writes, and limits in elements.
constexpr int64_t piece_bytes = 512;
constexpr int64_t shortest_piece = 2 * OPRACK_TILE_MULTIPLE;
constexpr int64_t chain_piece = 4 * OPRACK_TILE_MULTIPLE;
// Fetches into the level 1 cache are the faster, but more at once would hold up the step's loads.
constexpr int64_t most_near_bytes = 2048;
// A last-level cache that is larger than this is shared with many other cores.
constexpr uint64_t cache_share = 32 << 20;
constexpr uint64_t cache_share_of_core = 2 << 20;

// Operands that fill the whole share push each other out in part. Streaming them still costs more
// than that where the cache is near and narrow vectors leave no time for the extra copy.
uint64_t room_for_few_threads(const oprack_device_info& cpu) {
  const uint64_t size = cpu.cache_bytes[2];
  if (size == 0 || size > cache_share) return cache_share / 4 * 3;
  return vector_bytes_of(cpu) == 64 ? size / 4 * 3 : size;
}

// Each thread has the same part of the operands in every call, so its own caches count too.
uint64_t room_for_operands(const sdk::Host& host) {
  const oprack_device_info& cpu = host.device();
  const uint64_t threads = host.thread_count();
  const uint64_t shared = std::min(cpu.cache_bytes[2], threads * cache_share_of_core);
  return std::max(room_for_few_threads(cpu), threads * cpu.cache_bytes[1] + shared);
}

Caches caches_for(const sdk::Host& host, const std::vector<sdk::Layout>& operands) {
  const uint64_t* const sizes = host.device().cache_bytes;
  double bytes = 0;
  for (const sdk::Layout& layout : operands) {
    int64_t own = sdk::size_of(layout.dtype);
    for (int axis = 0; axis < layout.rank; ++axis) {
      if (layout.strides[axis] != 0) own *= layout.shape[axis];
    }
    bytes += static_cast<double>(own);
  }
  return {std::clamp<int64_t>(sizes[0], 32 << 10, 64 << 10), static_cast<int64_t>(sizes[1]),
          bytes <= static_cast<double>(room_for_operands(host))};
}

void launch_plan(const PointwisePlan& plan, const oprack_launch& launch) {
  if (plan.short_step) return (*plan.short_step)(launch);
  if (plan.task_count <= 1) return run_blocks(plan, launch, 0, plan.block_count);
  const int64_t share = plan.block_count / plan.task_count;
  const int64_t spare = plan.block_count % plan.task_count;
  plan.host.parallel_for(plan.task_count, [&](int64_t task, int /*worker*/) {
    run_blocks(plan, launch, task * share + std::min(task, spare), share + (task < spare));
  });
}

}  // namespace

PointwisePlan::PointwisePlan(sdk::Host cpu, const sdk::CheckedProgram& program)
    : host(cpu),
      routine(program),
      input_count(static_cast<int>(program.inputs.size())),
      operand_count(input_count + static_cast<int>(program.outputs.size())) {
  const int64_t slot_count = operand_count + std::ssize(routine.temporary_sizes());
  if (slot_count > max_slots) {
    sdk::unsupported("the program holds ", slot_count, " values at once, and the CPU's limit is ",
                     max_slots);
  }
  for (const oprack_dtype dtype : program.dtypes) {
    with_element_size(sdk::size_of(dtype), [](auto /*size*/) {});
  }
  std::vector<sdk::Layout> operands = program.inputs;
  operands.insert(operands.end(), program.outputs.begin(), program.outputs.end());
  int64_t temporary_bytes = 0;
  for (const int64_t size : routine.temporary_sizes()) temporary_bytes += size;
  const Caches caches = caches_for(host, operands);
  tiling = make_tiling(std::move(operands), input_count, temporary_bytes, caches);

  const int64_t count = sdk::element_count(program.outputs.front());
  const Tiling::Operand& leader = tiling.operands[input_count];
  const int64_t run_bytes = tiling.run_length() * leader.size;
  if (!caches.holds_operands && !leader.is_staged && run_bytes >= shortest_stream &&
      run_bytes <= longest_stream) {
    stream_out = stream_out_for(host.device());
  }
  const bool stages_nothing = std::ranges::none_of(tiling.operands, &Tiling::Operand::is_staged);
  shape_pieces(stages_nothing);
  lay_out_arena();

  block_count = tiling.block_count();
  const int64_t least_elements = sdk::ceil_div(least_task_work, routine.call_count());
  const int64_t worthwhile = count / least_elements;
  const int64_t threads = host.thread_count();
  task_count = std::min({worthwhile, block_count, threads > 1 ? threads * tasks_per_thread : 1});
  if (task_count > threads) task_count -= task_count % threads;
  is_one_run = block_count == 1 && tiling.first_run_axis == 0 && stages_nothing;
  if (is_one_run) short_step = ShortStep::find(routine, tiling);
}

void PointwisePlan::shape_pieces(bool stages_nothing) {
  int64_t input_bytes = 0;
  for (int i = 0; i < input_count; ++i) input_bytes += tiling.operands[i].size;
  // Several steps take long enough over one piece for the next to arrive.
  const bool is_chain = routine.call_count() > 1;
  const int64_t output_bytes = tiling.operands[input_count].size;
  piece = is_chain ? chain_piece : std::max(piece_bytes / output_bytes, shortest_piece);
  // A function that reads so little would spend much of its time between pieces.
  const bool is_doubled = !is_chain && input_count == 1 && piece * input_bytes <= piece_bytes;
  if (is_doubled) piece *= 2;
  is_packed = stages_nothing && tiling.rank == 1 && tiling.run_length() >= piece;
  fetches_near = piece * input_bytes <= most_near_bytes;
  pieces_ahead = is_doubled ? 2 : 4;
  if (!fetches_near && (is_chain || is_packed)) pieces_ahead = 1;
  // Memory serves a few stretches faster than one.
  ways = fetches_near ? 2 : 4;
}

void PointwisePlan::lay_out_arena() {
  const auto reserve = [this](int64_t length, int64_t size) {
    const int64_t bytes = sdk::round_up(length, OPRACK_TILE_MULTIPLE) * size;
    return std::exchange(arena_bytes, arena_bytes + bytes);
  };
  buffers.resize(operand_count);
  for (int i = 0; i < operand_count; ++i) {
    buffers[i].tail = reserve(OPRACK_TILE_MULTIPLE, tiling.operands[i].size);
    if (i < input_count) input_tail_bytes = arena_bytes;
  }
  for (const int64_t size : routine.temporary_sizes()) {
    temporaries.push_back(reserve(tiling.run_length(), size));
  }
  for (int i = 0; i < operand_count; ++i) {
    const Tiling::Operand& operand = tiling.operands[i];
    if (i == input_count && stream_out) {
      buffers[i].block = reserve(tiling.run_length(), operand.size);
    }
    if (!operand.is_staged) continue;
    buffers[i].block = reserve(tiling.block_length(), operand.size);
    buffers[i].copy.emplace(
        i < input_count ? BoxCopy::Direction::gather : BoxCopy::Direction::scatter, operand.size,
        tiling.rank, tiling.block, operand.steps);
  }
}

oprack_pointwise cpu_pointwise(const oprack_host& host) {
  oprack_pointwise table{};
  table.struct_size = sizeof table;
  table.device = const_cast<oprack_host*>(&host);
  table.plan = [](const oprack_pointwise* self, const oprack_program* program, void** plan,
                  oprack_error* error) {
    return sdk::guard(error, [&] {
      const sdk::Host cpu(*static_cast<const oprack_host*>(self->device));
      *plan = new PointwisePlan(cpu, sdk::read_program(program));
    });
  };
  table.launch = [](const void* plan, const oprack_launch* launch, oprack_error* error) {
    return sdk::guard(error,
                      [&] { launch_plan(*static_cast<const PointwisePlan*>(plan), *launch); });
  };
  table.destroy = [](void* plan) { delete static_cast<PointwisePlan*>(plan); };
  return table;
}

}  // namespace oprack::core
