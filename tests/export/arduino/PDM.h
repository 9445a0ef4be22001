// A fake Arduino core and PDM library: stdin is the microphone, and stdout is Serial.
#include <cstdio>
#include <cstdlib>
#include <iostream>

struct {
  void (*callback)();
  int pendingBlockCount;
  void onReceive(void (*function)()) { callback = function; }
  int begin(int channels, int rate) { return channels == 1 && rate == 16000; }
  int read(void *buffer, size_t size) {
    return pendingBlockCount-- > 0 ? static_cast<int>(fread(buffer, 1, size, stdin)) : 0;
  }
} static PDM;

struct {
  void begin(unsigned long) {}
  int read() { return -1; }
  template <class T> void print(T value) { std::cout << value; }
  template <class T> void println(T value) { std::cout << value << "\n"; }
} static Serial;

static void delay(unsigned long) { exit(1); }  // The sketch calls it only after an error.

void setup();
void loop();

int main() {
  setup();
  while (!feof(stdin)) {
    PDM.pendingBlockCount = 1;
    PDM.callback();
    loop();
  }
}
