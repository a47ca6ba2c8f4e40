package allotter;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.scheduler.ExecutorResourceInfo;
import scala.collection.JavaConverters;
import scala.collection.Seq;

/** Spark's {@code ResourceAllocator}, with one slot an address. */
final class DeviceWork {
  private static final int COUNT = 64;

  private DeviceWork() {}

  static Seq<String> seq(List<String> items) {
    return JavaConverters.asScalaBuffer(items).toList();
  }

  static Workload of(String operation, int devices) {
    List<String> names = new ArrayList<>();
    for (int index = 0; index < devices; index++) {
      names.add(Integer.toString(index));
    }
    // In string order, so that "the first that is free" means the same on both sides.
    names.sort(null);
    ExecutorResourceInfo gpus = new ExecutorResourceInfo("gpu", seq(names), 1);
    return operation.equals("pick") ? pick(gpus, names) : byName(gpus, names);
  }

  private static Workload byName(ExecutorResourceInfo gpus, List<String> names) {
    Workload.Draws draws = new Workload.Draws();
    List<Seq<String>> pairs = new ArrayList<>();
    for (int i = 0; i < COUNT; i++) {
      int first = draws.below(names.size());
      pairs.add(seq(List.of(names.get(first), names.get((first + 1) % names.size()))));
    }
    return verify -> {
      long checksum = 0;
      for (Seq<String> pair : pairs) {
        gpus.acquire(pair);
        checksum += verify ? Long.parseLong(gpus.assignedAddrs().head()) : 0;
        gpus.release(pair);
      }
      return checksum;
    };
  }

  private static Workload pick(ExecutorResourceInfo gpus, List<String> names) {
    gpus.acquire(seq(names.subList(0, names.size() / 2)));
    Seq<String> none = seq(List.of());
    return verify -> {
      long checksum = 0;
      for (int i = 0; i < COUNT; i++) {
        String address = gpus.availableAddrs().head();
        Seq<String> one = none.toList().$colon$colon(address);
        gpus.acquire(one);
        checksum += verify ? Long.parseLong(address) : 0;
        gpus.release(one);
      }
      return checksum;
    };
  }
}
