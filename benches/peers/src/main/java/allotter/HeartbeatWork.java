package allotter;

import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RemoteNode;

/** Heartbeats of ten containers with tokens: four on wanted hosts, three in a wanted rack, three anywhere. */
final class HeartbeatWork implements Workload {
  private static final int COUNT = 16;

  private final int inARack;
  private final Yarn.Scheduler scheduler;
  private final List<List<ResourceRequest>> asks = new ArrayList<>();
  private final int[] racks = new int[COUNT];

  HeartbeatWork(int count) {
    inARack = Math.min(count / 2, 40);
    Yarn.useTypes(2);
    List<RemoteNode> nodes = new ArrayList<>();
    for (int index = 0; index < count; index++) {
      nodes.add(Yarn.node("n" + index, "/r" + index / inARack));
    }
    Resource size = Yarn.resource(1024, 1);
    scheduler = new Yarn.Scheduler(nodes, size, Yarn.resource(65_536, 32), size);

    Draws draws = new Draws();
    for (int i = 0; i < COUNT; i++) {
      racks[i] = draws.below(count / inARack);
      List<ResourceRequest> ask = new ArrayList<>();
      for (int host = 0; host < 4; host++) {
        ask.add(Yarn.request(1, 0, "n" + (racks[i] * inARack + host), size, 1, true));
      }
      // It ignores the rack unless some host is still wanted, so both sides also want one that is absent.
      ask.add(Yarn.request(1, 0, "absent", size, 1, true));
      ask.add(Yarn.request(1, 0, "/r" + racks[i], size, 3, true));
      ask.add(Yarn.request(1, 0, ResourceRequest.ANY, size, 10, true));
      asks.add(ask);
    }
  }

  @Override
  public long batch(boolean verify) throws Exception {
    long checksum = 0;
    for (int i = 0; i < COUNT; i++) {
      // The allocator counts the request down as it goes.
      asks.get(i).get(6).setNumContainers(10);
      List<Container> containers = scheduler.heartbeat(asks.get(i), List.of());
      checksum += containers.size();
      for (int rank = 0; verify && rank < 7; rank++) {
        Container container = containers.get(rank);
        int node = Integer.parseInt(container.getNodeId().getHost().substring(1));
        checksum += (rank < 4 ? node : node / inARack) + (container.getContainerToken() == null ? 0 : 1);
      }
    }
    return checksum;
  }
}
