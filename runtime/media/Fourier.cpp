// Cooley and Tukey's decimation in time, one prime factor at a level.
#include "runtime/media/Fourier.h"

#include <numbers>

namespace kiln {

/// The standard product also sorts out infinities, at several times the cost.
static Fourier::Complex multiplyFinite(Fourier::Complex a, Fourier::Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Fourier::Fourier(size_t length) {
  for (size_t power = 0; power < length; ++power)
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * power / length));
  for (size_t factor = 2; length > 1; ++factor)
    for (; length % factor == 0; length /= factor)
      primeFactors.push_back(factor);
}

void Fourier::transform(std::span<const Complex> signal, std::span<Complex> spectrum) const {
  std::vector<Complex> terms(primeFactors.empty() ? 0 : primeFactors.back());
  transform(signal.data(), 1, spectrum, primeFactors, terms);
}

void Fourier::transform(const Complex *signal, size_t stride, std::span<Complex> spectrum,
                        std::span<const size_t> factors, std::span<Complex> terms) const {
  if (factors.empty()) {
    spectrum[0] = *signal;
    return;
  }
  size_t parts = factors.front(), size = spectrum.size() / parts;
  for (size_t part = 0; part < parts; ++part)
    transform(signal + part * stride, stride * parts, spectrum.subspan(part * size, size),
              factors.subspan(1), terms);
  for (size_t offset = 0; offset < size; ++offset) {
    for (size_t part = 0; part < parts; ++part)
      terms[part] = spectrum[part * size + offset];
    for (size_t bin = offset; bin < spectrum.size(); bin += size) {
      Complex sum = terms[0];
      for (size_t part = 1, power = 0; part < parts; ++part) {
        power += bin * stride;
        power -= power >= roots.size() ? roots.size() : 0;
        sum += multiplyFinite(terms[part], roots[power]);
      }
      spectrum[bin] = sum;
    }
  }
}

} // namespace kiln
