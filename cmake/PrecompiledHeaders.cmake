# Precompiles the headers that nearly every source of a large target reads. Each source still
# includes what it uses, and scripts/tidy.py checks it without them.
function(oprack_precompile_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <atomic> <charconv> <cmath> <deque> <filesystem> <functional> <list> <map> <memory>
    <mutex> <optional> <set> <shared_mutex> <unordered_map> <variant> <vector>
    <oprack/sdk/layout.hpp> <oprack/sdk/text.hpp> ${ARGN})
endfunction()
