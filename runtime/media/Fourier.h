// The discrete Fourier transform of any length, quick for those with small factors.
#pragma once

#include <complex>
#include <span>
#include <vector>

namespace kiln {

class Fourier {
public:
  using Complex = std::complex<double>;

  explicit Fourier(size_t length);

  /// Both have the length, and they do not overlap.
  void transform(std::span<const Complex> signal, std::span<Complex> spectrum) const;

private:
  void transform(const Complex *signal, size_t stride, std::span<Complex> spectrum,
                 std::span<const size_t> factors, std::span<Complex> terms) const;

  std::vector<size_t> primeFactors;
  /// The powers of the length's root of unity.
  std::vector<Complex> roots;
};

} // namespace kiln
