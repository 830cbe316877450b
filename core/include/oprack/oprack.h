/* The C API of oprack.
 *
 * A function that can fail returns a status; oprack_last_error() then says why, and results are
 * left untouched. Every function is thread-safe unless it says otherwise. Each `release` accepts
 * null, and handles may be released in any order: a tensor or plan may outlive its runtime.
 */
#ifndef OPRACK_OPRACK_H_
#define OPRACK_OPRACK_H_

#include "oprack/catalog.h"
#include "oprack/device.h"
#include "oprack/graph.h"
#include "oprack/interop.h"
#include "oprack/invoke.h"
#include "oprack/io.h"
#include "oprack/plan.h"
#include "oprack/runtime.h"
#include "oprack/tensor.h"
#include "oprack/values.h"

#endif
