package allotter;

import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceBlacklistRequest;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.ResourceTypeInfo;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.api.protocolrecords.RemoteNode;
import org.apache.hadoop.yarn.server.scheduler.DistributedOpportunisticContainerAllocator;
import org.apache.hadoop.yarn.server.scheduler.OpportunisticContainerContext;
import org.apache.hadoop.yarn.server.security.BaseContainerTokenSecretManager;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;

/** Setting up YARN's classes outside a cluster. */
final class Yarn {
  private Yarn() {}

  /** YARN keeps its resource types in a global. */
  static void useTypes(int count) {
    List<ResourceTypeInfo> types = new ArrayList<>();
    types.add(ResourceTypeInfo.newInstance("memory-mb", "Mi"));
    types.add(ResourceTypeInfo.newInstance("vcores", ""));
    for (int index = 2; index < count; index++) {
      types.add(ResourceTypeInfo.newInstance("type" + index, ""));
    }
    ResourceUtils.reinitializeResources(types);
  }

  static Resource resource(long... amounts) {
    Resource resource = Resource.newInstance(0L, 0);
    for (int index = 0; index < amounts.length; index++) {
      resource.setResourceValue(index, amounts[index]);
    }
    return resource;
  }

  static RemoteNode node(String host, String rack) {
    // A token names its node by address. This spares the peer a DNS lookup for each.
    NetUtils.addStaticResolution(host, "127.0.0.1");
    return RemoteNode.newInstance(NodeId.newInstance(host, 1), host + ":2", rack);
  }

  /** One line of an ask: a host, a rack or {@code *}. */
  static ResourceRequest request(
      int priority, long id, String place, Resource size, int count, boolean relax) {
    return ResourceRequest.newBuilder()
        .priority(Priority.newInstance(priority))
        .allocationRequestId(id)
        .resourceName(place)
        .capability(size)
        .numContainers(count)
        .relaxLocality(relax)
        .executionTypeRequest(ExecutionTypeRequest.newInstance(ExecutionType.OPPORTUNISTIC, true))
        .build();
  }

  /** The opportunistic allocator and one application. */
  static final class Scheduler {
    private static final ApplicationAttemptId ATTEMPT =
        ApplicationAttemptId.newInstance(ApplicationId.newInstance(0, 1), 1);

    final OpportunisticContainerContext context = new OpportunisticContainerContext();
    private final DistributedOpportunisticContainerAllocator allocator =
        new DistributedOpportunisticContainerAllocator(new Keys());

    Scheduler(List<RemoteNode> nodes, Resource min, Resource max, Resource step) {
      context.updateNodeList(nodes);
      context.updateAllocationParams(min, max, step, 60_000);
    }

    List<Container> heartbeat(List<ResourceRequest> requests, List<String> blacklist)
        throws YarnException {
      ResourceBlacklistRequest change = ResourceBlacklistRequest.newInstance(blacklist, List.of());
      return allocator.allocateContainers(change, requests, ATTEMPT, context, 1, "ada");
    }
  }

  private static final class Keys extends BaseContainerTokenSecretManager {
    Keys() {
      super(new Configuration(false));
      currentMasterKey = createNewMasterKey();
    }
  }
}
