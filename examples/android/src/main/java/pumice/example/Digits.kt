package pumice.example

import pumice.Program
import pumice.Tensor

/** Eight rows of eight pixels, from 0 to 16. */
private val SEVEN = byteArrayOf(
    0, 0, 14, 16, 16, 16, 10, 0,
    0, 0, 3, 4, 4, 15, 6, 0,
    0, 0, 0, 0, 5, 15, 0, 0,
    0, 1, 8, 10, 15, 14, 7, 0,
    0, 2, 9, 16, 12, 7, 2, 0,
    0, 0, 3, 16, 2, 0, 0, 0,
    0, 0, 9, 12, 0, 0, 0, 0,
    0, 0, 14, 7, 0, 0, 0, 0,
)

fun readDigit(program: Program): String = program.newInstance().use { instance ->
    instance[0] = Tensor.of(SEVEN, 1, 8, 8)
    instance.run()
    val best = instance[0].toFloatArray().withIndex().maxBy { it.value }
    "This is a ${best.index}, with probability ${best.value}, says ${program.deviceName ?: "the CPU"}."
}
