// Prints the current speaker from a PDM microphone, as on a Nano 33 BLE Sense or RP2040 Connect.
// Send any character to print the input level. Speech should be near -30 dB, with no clipping.
#include <PDM.h>
#include <whovox.h>

static const uint32_t BLOCK_LENGTH = 256;  // samples
static const uint32_t RING_LENGTH = 2048;  // 128 ms, which covers a decision and a blocking Serial

static whovox vox;
static int16_t ringBuffer[RING_LENGTH];
// Sample counters. Each has a single writer, so no lock is needed.
static volatile uint32_t writeCount, readCount, dropCount;

// This runs in an interrupt handler, so it only copies.
static void onPdmData() {
  int16_t block[BLOCK_LENGTH];
  for (int byteCount; (byteCount = PDM.read(block, sizeof block)) > 0;) {
    for (int index = 0; index < byteCount / 2; index++) {
      if (writeCount - readCount == RING_LENGTH) {
        dropCount = dropCount + 1;
      } else {
        ringBuffer[writeCount % RING_LENGTH] = block[index];
        writeCount = writeCount + 1;
      }
    }
  }
}

static void haltWithError(const char *message) {
  for (;; delay(1000)) Serial.println(message);
}

static void printLevel(whovox_level level) {
  Serial.print(level.rms_db_q8 / 256);
  Serial.print(" dB, clipped ");
  Serial.print(level.clipped);
  Serial.print(", dropped ");
  Serial.println(dropCount);
}

void setup() {
  Serial.begin(115200);
  if (whovox_init(&vox, whovox_model, whovox_model_size) != WHOVOX_OK) {
    haltWithError("The model is corrupt");
  }
  PDM.onReceive(onPdmData);
  if (!PDM.begin(1, WHOVOX_RATE)) haltWithError("The microphone did not start");
}

void loop() {
  if (writeCount - readCount < BLOCK_LENGTH) return;
  const int16_t *block = ringBuffer + readCount % RING_LENGTH;
  if (whovox_push(&vox, block, BLOCK_LENGTH)) {
    const whovox_answer answer = whovox_read(&vox);
    if (answer.state == WHOVOX_UNKNOWN) {
      Serial.print("(unknown: ");
      Serial.print(whovox_get_reason_name(answer.reason));
      Serial.println(")");
    } else {
      Serial.println(answer.name ? answer.name : "(silence)");
    }
  }
  if (Serial.read() >= 0) printLevel(whovox_measure(block, BLOCK_LENGTH));
  readCount = readCount + BLOCK_LENGTH;
}
