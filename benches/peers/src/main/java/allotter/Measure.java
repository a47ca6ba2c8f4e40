package allotter;

import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Times one workload in a JVM of its own. */
@State(Scope.Thread)
public class Measure {
  @Param("")
  public String name;

  private Workload workload;

  @Setup
  public void setUp() throws Exception {
    workload = Workload.named(name);
  }

  @Benchmark
  public long batch() throws Exception {
    return workload.batch(false);
  }

  /** Takes a name and the milliseconds of one iteration; prints nanoseconds a batch and the checksum. */
  public static void main(String[] args) throws Exception {
    long checksum = Workload.named(args[0]).batch(true);
    TimeValue iteration = TimeValue.milliseconds(Long.parseLong(args[1]));
    Options options =
        new OptionsBuilder()
            .include(Measure.class.getName())
            .param("name", args[0])
            .mode(Mode.AverageTime)
            .timeUnit(TimeUnit.NANOSECONDS)
            .forks(1)
            .jvmArgs("-XX:+UseParallelGC", "-Xms2g", "-Xmx2g")
            .warmupIterations(5)
            .warmupTime(iteration)
            .measurementIterations(3)
            .measurementTime(iteration)
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT)
            .build();
    // The peer is given its best iteration.
    double nanos = new Runner(options).runSingle().getPrimaryResult().getStatistics().getMin();
    System.out.println(nanos + " " + Long.toUnsignedString(checksum));
  }
}
