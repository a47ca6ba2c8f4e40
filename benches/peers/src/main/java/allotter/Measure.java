package allotter;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Holds one workload, and times it whenever it is asked to, so that its samples can alternate with ours. */
public class Measure {
  private static final int LONGEST_WARM_UP_S = 30;
  private static final int IDLE_COMPILER_MS = 100;

  private static Workload workload;

  @Benchmark
  public long batch() throws Exception {
    return workload.batch(false);
  }

  /**
   * Takes a workload's name, warms it up and prints its checksum. Then, for each line of
   * milliseconds that it reads, prints a sample that long.
   */
  public static void main(String[] args) throws Exception {
    workload = Workload.named(args[0]);
    long checksum = workload.batch(true);
    warmUp();
    System.out.println(Long.toUnsignedString(checksum));
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      System.out.println(sample(Long.parseLong(line)));
    }
  }

  /**
   * Runs until a second in which the JIT compiler is all but idle and the batch gets no faster. A
   * heartbeat needs about six. The compiler reports only what it has finished, so the process's CPU
   * time must also show that no second thread is busy.
   */
  private static void warmUp() throws Exception {
    CompilationMXBean compiler = ManagementFactory.getCompilationMXBean();
    double best = Double.POSITIVE_INFINITY;
    for (int second = 0; second < LONGEST_WARM_UP_S; second++) {
      long compiled = compiler.getTotalCompilationTime();
      long overtime = cpuOverClockMs();
      double nanos = Math.min(sample(500), sample(500));
      long busy = Math.max(compiler.getTotalCompilationTime() - compiled, cpuOverClockMs() - overtime);
      if (busy < IDLE_COMPILER_MS && nanos > 0.9 * best) {
        return;
      }
      best = Math.min(best, nanos);
    }
  }

  private static long cpuOverClockMs() {
    long cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
    return cpu - TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
  }

  /** Repeats the batch for so long, and returns the nanoseconds for one. */
  private static double sample(long millis) throws Exception {
    // This JVM is the fork: it runs nothing else, and keeps its compiled code between samples.
    Options options =
        new OptionsBuilder()
            .include(Measure.class.getName())
            .mode(Mode.AverageTime)
            .timeUnit(TimeUnit.NANOSECONDS)
            .forks(0)
            .warmupIterations(0)
            .measurementIterations(1)
            .measurementTime(TimeValue.milliseconds(millis))
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT)
            .build();
    return new Runner(options).runSingle().getPrimaryResult().getScore();
  }
}
