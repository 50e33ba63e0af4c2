import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.*;
import org.apache.kafka.common.serialization.*;

/** Uses Kafka through its own clients, one command for each line of input. */
public class KafkaUser {
  static Map<String, Object> settings;
  static Admin admin;
  static Producer<String, String> producer;

  public static void main(String[] args) throws Exception {
    settings = Map.of("bootstrap.servers", args[0], "retry.backoff.max.ms", 200, "metadata.max.age.ms", 1000);
    admin = Admin.create(settings);
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    var input = new BufferedReader(new InputStreamReader(System.in));
    try {
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.split(" ");
        System.out.println("=> " + switch (words[0]) {
          case "create" -> create(words[1]);
          case "delete" -> admin.deleteTopics(List.of(words[1])).all().get();
          case "topics" -> String.join(",", new TreeSet<>(admin.listTopics().names().get()));
          case "produce" -> produce(words[1], Integer.parseInt(words[2]), Integer.parseInt(words[3]));
          case "consume" -> consume(words[1]);
          default -> throw new IllegalArgumentException(line);
        });
      }
    } catch (Exception failure) {
      failure.printStackTrace();
    }
    System.exit(1);
  }

  static String create(String topic) throws Exception {
    try {
      admin.createTopics(List.of(new NewTopic(topic, 1, (short) 2))).all().get();
    } catch (ExecutionException failure) {
      // Kafka repeats a create whose reply was lost with its connection, and then finds its own node.
      if (!(failure.getCause() instanceof TopicExistsException)) throw failure;
    }
    return topic;
  }

  static int produce(String topic, int from, int to) throws Exception {
    var sent = new ArrayList<java.util.concurrent.Future<RecordMetadata>>();
    for (int n = from; n < to; n++) sent.add(producer.send(new ProducerRecord<>(topic, "" + n)));
    for (var acknowledgement : sent) acknowledgement.get();
    return sent.size();
  }

  static String consume(String topic) {
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      var partition = new TopicPartition(topic, 0);
      consumer.assign(List.of(partition));
      consumer.seek(partition, 0);
      long end = consumer.endOffsets(List.of(partition)).get(partition);
      var values = new ArrayList<String>();
      while (consumer.position(partition) < end) {
        for (var record : consumer.poll(Duration.ofMillis(100))) values.add(record.value());
      }
      consumer.close(Duration.ZERO);
      return String.join(",", values);
    }
  }
}
