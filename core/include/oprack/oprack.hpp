// The C++ API of oprack: a header-only wrapper over the C API, whose comments apply here too.
// Failures throw oprack::Error.
#pragma once

#include "oprack/cpp/graph.hpp"
#include "oprack/cpp/io.hpp"
#include "oprack/cpp/plan.hpp"
#include "oprack/cpp/runtime.hpp"
