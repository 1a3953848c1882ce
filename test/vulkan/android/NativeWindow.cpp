#include "NativeWindow.h"

void AHardwareBuffer_describe(const AHardwareBuffer *buffer,
                              AHardwareBuffer::Description *description) {
  *description = buffer->description;
}
