package allotter;

import java.util.SplittableRandom;

/** The JVM's half of one row. Its twin, with the same seeded operations, is in benches/src. */
interface Workload {
  /**
   * Runs a batch of operations, leaves the state as it was, and returns a checksum of the results.
   * With {@code verify}, the checksum also covers what is too costly to read while timing.
   */
  long batch(boolean verify) throws Exception;

  /** Reads {@code subject:operation:size}. */
  static Workload named(String name) throws Exception {
    String[] parts = name.split(":");
    String operation = parts[1];
    int size = Integer.parseInt(parts[2]);
    return switch (parts[0]) {
      case "resource" -> ResourceWork.of(operation, size);
      case "devices" -> DeviceWork.of(operation, size);
      case "timeline" -> TimelineWork.plain(operation, size);
      case "periodic" -> TimelineWork.periodic(operation, size);
      case "heartbeat" -> new HeartbeatWork(size);
      default -> throw new IllegalArgumentException("unknown workload " + name);
    };
  }

  /** SplitMix64, which is short enough to write again in Rust. */
  final class Draws {
    private final SplittableRandom random = new SplittableRandom(1);

    int below(int bound) {
      return (int) Long.remainderUnsigned(random.nextLong(), bound);
    }
  }
}
