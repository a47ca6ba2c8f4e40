package allotter;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceInformation;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.PeriodicRLESparseResourceAllocation;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.RLESparseResourceAllocation;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.RLESparseResourceAllocation.RLEOperator;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.ReservationInterval;
import org.apache.hadoop.yarn.server.resourcemanager.reservation.exceptions.PlanningException;
import org.apache.hadoop.yarn.util.UnitsConversionUtil;
import org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;
import org.apache.hadoop.yarn.util.resource.ResourceCalculator;
import org.apache.hadoop.yarn.util.resource.Resources;
import org.apache.spark.scheduler.ExecutorResourceInfo;
import scala.collection.JavaConverters;

/** What the real classes answer to a case in the conformance format. */
final class Originals {
  private Originals() {}

  static Object answer(String format, JsonNode input) throws Exception {
    Yarn.useTypes(input.path("dims").asInt(2));
    return switch (format) {
      case "resource" -> arithmetic(input);
      case "addresses" -> addresses(input);
      case "timeline", "periodic" -> timeline(input);
      case "opportunistic" -> heartbeat(input);
      default -> throw new UnsupportedOperationException(format);
    };
  }

  private static Object arithmetic(JsonNode input) {
    boolean memoryOnly = input.path("calc").asText().equals("default");
    ResourceCalculator calculator = memoryOnly ? new DefaultResourceCalculator() : new DominantResourceCalculator();
    Function<Resource, Object> shown = result -> memoryOnly ? result.getMemorySize() : amounts(result);
    Resource a = resource(input.path("a"));
    Resource b = resource(input.path("b"));
    Resource step = resource(input.path("step"));
    return switch (input.get("op").asText()) {
      case "equals" -> a.equals(b);
      case "normalize" -> shown.apply(calculator.normalize(a, resource(input.get("min")), resource(input.get("max")), step));
      case "multiply_up" -> shown.apply(Resources.multiplyAndRoundUp(a, input.get("by").asDouble()));
      case "round_up" -> shown.apply(calculator.roundUp(a, step));
      case "round_down" -> shown.apply(calculator.roundDown(a, step));
      case "available_containers" -> calculator.computeAvailableContainers(a, b);
      case "convert" -> UnitsConversionUtil.convert(input.get("from").asText(), input.get("to").asText(), input.get("value").asLong());
      default -> throw new UnsupportedOperationException(input.toString());
    };
  }

  private static Object addresses(JsonNode input) {
    var gpus = new ExecutorResourceInfo("gpu", DeviceWork.seq(list(input.get("addresses"), JsonNode::asText)), input.get("slots").asInt());
    String error = "none";
    for (JsonNode op : input.get("ops")) {
      var addresses = DeviceWork.seq(list(op.get("addrs"), JsonNode::asText));
      try {
        if (op.get("op").asText().equals("acquire")) {
          gpus.acquire(addresses);
        } else {
          gpus.release(addresses);
        }
      } catch (Exception refusal) {
        String message = refusal.getMessage();
        error = message.contains("exist") ? "unknown_address" : message.contains("available") ? "not_available" : "not_assigned";
      }
    }
    return Map.of(
        "error", error,
        "available", JavaConverters.seqAsJavaList(gpus.availableAddrs()),
        "assigned", JavaConverters.seqAsJavaList(gpus.assignedAddrs()));
  }

  /** The answer to the last operation. */
  private static Object timeline(JsonNode input) {
    RLESparseResourceAllocation timeline = built(input.path("from"));
    if (input.has("period")) {
      long period = input.get("period").asLong();
      timeline = input.has("from")
          ? new PeriodicRLESparseResourceAllocation(timeline, period)
          : new PeriodicRLESparseResourceAllocation(new DominantResourceCalculator(), period);
    }
    Object answer = null;
    for (JsonNode op : input.get("ops")) {
      answer = apply(timeline, op);
    }
    return answer;
  }

  private static Object apply(RLESparseResourceAllocation timeline, JsonNode op) {
    long start = op.path("start").asLong();
    long end = op.path("end").asLong();
    var interval = new ReservationInterval(start, end);
    return switch (op.get("op").asText()) {
      case "add" -> timeline.addInterval(interval, resource(op.get("amount")));
      case "remove" -> timeline.removeInterval(interval, resource(op.get("amount")));
      case "min_in" -> amounts(timeline.getMinimumCapacityInInterval(interval));
      case "max_periodic" -> amounts(timeline.getMaximumPeriodicCapacity(op.get("time").asLong(), op.get("every").asLong()));
      case "earliest" -> timeline.getEarliestStartTime();
      case "latest" -> timeline.getLatestNonNullTime();
      case "range" -> steps(timeline.getRangeOverlapping(start, end), start, end);
      case "merge" -> merge(timeline, op, start, end);
      case "shift" -> {
        timeline.shift(op.get("delta").asLong());
        yield true;
      }
      default -> throw new UnsupportedOperationException(op.toString());
    };
  }

  private static Object merge(RLESparseResourceAllocation timeline, JsonNode op, long start, long end) {
    String name = op.get("operator").asText();
    RLEOperator operator = name.equals("subtract_non_negative") ? RLEOperator.subtractTestNonNegative : RLEOperator.valueOf(name);
    // The cases do not record the cluster, which only weighs the types in a minimum or maximum.
    Resource cluster = Yarn.resource(65_536, 64);
    try {
      return steps(RLESparseResourceAllocation.merge(timeline.getResourceCalculator(), cluster, timeline, built(op.get("other")), operator, start, end), start, end);
    } catch (PlanningException negative) {
      return Map.of("error", "negative");
    }
  }

  private static RLESparseResourceAllocation built(JsonNode intervals) {
    var timeline = new RLESparseResourceAllocation(new DominantResourceCalculator());
    for (JsonNode part : intervals) {
      timeline.addInterval(new ReservationInterval(part.get(0).asLong(), part.get(1).asLong()), resource(part.get(2)));
    }
    return timeline;
  }

  private static Object steps(RLESparseResourceAllocation timeline, long start, long end) {
    List<Object> steps = new ArrayList<>();
    List<Long> last = null;
    for (long time = start; time < end; time++) {
      var step = timeline.getCumulative().floorEntry(time);
      List<Long> value = amounts(step == null || step.getValue() == null ? Yarn.resource() : step.getValue());
      if (!value.equals(last)) {
        steps.add(List.of(time, value));
      }
      last = value;
    }
    return steps;
  }

  private static Object heartbeat(JsonNode input) throws Exception {
    var nodes = list(input.get("nodes"), node -> Yarn.node(node.get(0).asText(), node.get(1).asText()));
    var scheduler = new Yarn.Scheduler(nodes, resource(input.get("min")), resource(input.get("max")), resource(input.get("step")));
    scheduler.context.getAppParams().setMaxAllocationsPerSchedulerKeyPerRound(input.get("per_round").asInt());
    JsonNode heartbeat = input.get("heartbeats").get(0);
    List<ResourceRequest> requests = new ArrayList<>();
    for (JsonNode ask : heartbeat.get("asks")) {
      java.util.function.BiConsumer<String, JsonNode> want = (place, count) -> requests.add(
          Yarn.request(ask.get("priority").asInt(), ask.get("request_id").asLong(), place, resource(ask.get("size")), count.asInt(), ask.path("relax_locality").asBoolean(true)));
      for (String level : List.of("hosts", "racks")) {
        ask.path(level).fields().forEachRemaining(place -> want.accept(place.getKey(), place.getValue()));
      }
      want.accept(ResourceRequest.ANY, ask.get("count"));
    }
    return scheduler.heartbeat(requests, list(heartbeat.path("blacklist_add"), JsonNode::asText)).stream()
        .map(container -> List.of(container.getPriority().getPriority(), container.getAllocationRequestId(), container.getNodeId().getHost()))
        .toList();
  }

  private static Resource resource(JsonNode amounts) {
    return Yarn.resource(list(amounts, JsonNode::asLong).stream().mapToLong(Long::longValue).toArray());
  }

  private static List<Long> amounts(Resource resource) {
    return Arrays.stream(resource.getResources()).map(ResourceInformation::getValue).toList();
  }

  private static <T> List<T> list(JsonNode array, Function<JsonNode, T> read) {
    List<T> items = new ArrayList<>();
    array.forEach(item -> items.add(read.apply(item)));
    return items;
  }
}
