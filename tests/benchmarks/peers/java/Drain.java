import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The drain workload on the Java client. Its arguments are the contestant's name and the job. */
public final class Drain {
    private static final int CUSTOMERS = 10_000;

    public static final class Order {
        public long id;
        public String customer;
        public String sku;
        public int quantity;
        public long cents;
        public long sent_micros;
    }

    private final long[] lastIdByCustomer = new long[CUSTOMERS];
    private long count;
    private long checksum;
    private long outOfOrder;
    private long beganNanos;

    private void record(Order order) {
        checksum += order.id * 0x9e3779b97f4a7c15L ^ (order.cents * order.quantity + order.sku.length());
        int customer = Integer.parseInt(order.customer, 2, order.customer.length(), 10);
        if (order.id <= lastIdByCustomer[customer]) {
            outOfOrder++;
        }
        lastIdByCustomer[customer] = order.id;
        if (count++ == 0) {
            beganNanos = System.nanoTime();
        }
    }

    public static void main(String[] arguments) throws IOException {
        var mapper = new ObjectMapper();
        JsonNode job = mapper.readTree(arguments[1]);
        long messages = job.get("messages").asLong();
        ObjectReader orders = mapper.readerFor(Order.class);
        Map<String, Object> properties = Map.of(
                "bootstrap.servers", job.get("brokers").asText(),
                "group.id", job.get("group").asText(),
                "auto.offset.reset", "earliest",
                "max.poll.records", 5000,
                // The system's own sizing, in place of 64 KiB.
                "receive.buffer.bytes", -1);

        var tally = new Drain();
        double seconds;
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(properties, bytes, bytes)) {
            consumer.subscribe(List.of(job.get("topic").asText()));
            while (tally.count < messages) {
                for (var message : consumer.poll(Duration.ofSeconds(1))) {
                    tally.record(orders.readValue(message.value()));
                }
            }
            seconds = (System.nanoTime() - tally.beganNanos) / 1e9;
            consumer.commitSync();
        }

        Duration cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
        System.out.println(mapper.writeValueAsString(Map.of(
                "count", tally.count,
                "checksum", new BigInteger(Long.toUnsignedString(tally.checksum)),
                "out_of_order", tally.outOfOrder,
                "seconds", seconds,
                "cpu_seconds", cpu.toMillis() / 1e3,
                "peak_resident_bytes", peakResidentBytes())));
    }

    private static long peakResidentBytes() throws IOException {
        String line = Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(field -> field.startsWith("VmHWM:"))
                .findFirst()
                .orElseThrow();
        return Long.parseLong(line.replaceAll("\\D", "")) * 1024;
    }
}
