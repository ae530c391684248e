import java.net.URI;

/** Prints a property of the user's, and then the text at a URL. */
public class Fetch {
  public static void main(String[] arguments) throws Exception {
    System.out.println(System.getProperty("own"));
    System.out.write(URI.create(arguments[0]).toURL().openStream().readAllBytes());
    System.out.println();
  }
}
