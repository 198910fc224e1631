import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as managed clusters do. The start of a topic's name picks the rule. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        String topic = request.topic();
        Map<String, String> configs = request.configs();
        if (topic.startsWith("floor") && Long.parseLong(configs.getOrDefault("segment.bytes", "104857600")) < 52428800)
            throw new PolicyViolationException("segment.bytes must be 52428800 or more");
        if (topic.startsWith("fixed") && !Set.of("cleanup.policy").containsAll(configs.keySet()))
            throw new PolicyViolationException("only cleanup.policy can be set");
        if (topic.startsWith("quota") && request.numPartitions() > 6)
            throw new PolicyViolationException("too many partitions");
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
