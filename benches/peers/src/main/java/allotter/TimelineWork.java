package allotter;

import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.PeriodicRLESparseResourceAllocation;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.RLESparseResourceAllocation;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.ReservationInterval;
import org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator;

/** {@code RLESparseResourceAllocation} and its periodic subclass, with the cheaper calculator. */
final class TimelineWork {
  private static final int COUNT = 32;
  private static final int DAY = 86_400_000;
  private static final long WEEK = 7L * DAY;

  private final Workload.Draws draws = new Workload.Draws();
  private final NavigableMap<Long, Resource> steps = new TreeMap<>();
  private final int width;

  /** Steps of equal width that fill a day; neighbours always differ. */
  private TimelineWork(int count) {
    Yarn.useTypes(2);
    width = DAY / count;
    for (long step = 0; step < count; step++) {
      steps.put(step * width, Yarn.resource(2 + 2 * draws.below(1000) + step % 2, 1 + draws.below(8)));
    }
    steps.put((long) DAY, Yarn.resource(0, 0));
  }

  static Workload plain(String operation, int count) {
    TimelineWork work = new TimelineWork(count);
    return work.on(new RLESparseResourceAllocation(work.steps, new DefaultResourceCalculator()), operation);
  }

  static Workload periodic(String operation, int count) {
    TimelineWork work = new TimelineWork(count);
    var timeline = new PeriodicRLESparseResourceAllocation(new DefaultResourceCalculator(), (long) DAY);
    timeline.getCumulative().putAll(work.steps);
    return work.on(timeline, operation);
  }

  private Workload on(RLESparseResourceAllocation timeline, String operation) {
    int longest = operation.endsWith("short") ? 8 * width : DAY / 2;
    ReservationInterval[] intervals = new ReservationInterval[COUNT];
    for (int i = 0; i < COUNT; i++) {
      long start = draws.below(DAY - longest);
      intervals[i] = new ReservationInterval(start, start + 2 + draws.below(longest - 2));
    }
    Resource size = Yarn.resource(4096, 1);

    return switch (operation.split("-")[0]) {
      case "update" -> verify -> {
        long checksum = 0;
        for (ReservationInterval interval : intervals) {
          timeline.addInterval(interval, size);
          checksum += verify ? timeline.getCapacityAtTime(interval.getStartTime()).getMemorySize() : 0;
          timeline.removeInterval(interval, size);
        }
        return checksum;
      };
      case "minimum" -> verify -> {
        long checksum = 0;
        for (ReservationInterval interval : intervals) {
          // Its minimum includes the end.
          var closed = new ReservationInterval(interval.getStartTime(), interval.getEndTime() - 1);
          checksum += timeline.getMinimumCapacityInInterval(closed).getMemorySize();
        }
        return checksum;
      };
      case "at" -> verify -> {
        long checksum = 0;
        for (ReservationInterval interval : intervals) {
          checksum += timeline.getCapacityAtTime(WEEK + interval.getStartTime()).getMemorySize();
        }
        return checksum;
      };
      case "unroll" -> verify -> {
        long checksum = 0;
        for (int i = 0; i < COUNT; i++) {
          var week = timeline.getRangeOverlapping(0, WEEK).getCumulative().headMap(WEEK, false);
          for (Map.Entry<Long, Resource> step : week.entrySet()) {
            checksum += step.getKey() + step.getValue().getMemorySize();
          }
        }
        return checksum;
      };
      default -> throw new IllegalArgumentException("unknown operation " + operation);
    };
  }
}
