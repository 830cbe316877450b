// The choices of the pack's attributes, each in the order of its schema.
#pragma once

namespace oprack::blas {

enum class Transpose { none, plain, conjugate };
enum class Precision { standard, fast };
enum class Side { left, right };
enum class Triangle { lower, upper };
enum class Diagonal { stored, unit };

}  // namespace oprack::blas
