package allotter;

import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.util.resource.Resources;

/** {@code LightWeightResource} and {@code Resources}. Arithmetic is in place, which is their fastest. */
final class ResourceWork {
  private static final int COUNT = 256;

  private ResourceWork() {}

  static Workload of(String operation, int types) {
    Yarn.useTypes(types);
    Workload.Draws draws = new Workload.Draws();
    Resource[] values = new Resource[COUNT + 1];
    for (int i = 0; i <= COUNT; i++) {
      long[] amounts = new long[types];
      for (int type = 0; type < types; type++) {
        amounts[type] = 1 + draws.below(8);
      }
      values[i] = Yarn.resource(amounts);
    }
    long[] plenty = new long[types];
    java.util.Arrays.fill(plenty, 1 << 20);
    Resource start = Yarn.resource(plenty);

    return switch (operation) {
      case "add" -> verify -> {
        Resource total = Resources.clone(start);
        for (int i = 0; i < COUNT; i++) {
          Resources.addTo(total, values[i]);
        }
        return sum(total);
      };
      case "subtract" -> verify -> {
        Resource left = Resources.clone(start);
        for (int i = 0; i < COUNT; i++) {
          Resources.subtractFrom(left, values[i]);
        }
        return sum(left);
      };
      case "fits" -> verify -> {
        long fitting = 0;
        for (int i = 0; i < COUNT; i++) {
          fitting += Resources.fitsIn(values[i], values[i + 1]) ? 1 : 0;
        }
        return fitting;
      };
      case "compare" -> verify -> {
        long less = 0;
        for (int i = 0; i < COUNT; i++) {
          less += values[i].compareTo(values[i + 1]) < 0 ? 1 : 0;
        }
        return less;
      };
      default -> throw new IllegalArgumentException("unknown operation " + operation);
    };
  }

  private static long sum(Resource resource) {
    long sum = 0;
    for (var type : resource.getResources()) {
      sum += type.getValue();
    }
    return sum;
  }
}
